// Package campaign generates random correct programs, gives them one failure
// each, and checks how their jobs end. Run it through "make campaign".
package campaign
