package tests
import _ "pgregory.net/rapid"
