// Package campaign generates random correct programs and their surroundings, gives them
// one failure each, and checks how their jobs end. Run it through "make campaign".
package campaign
