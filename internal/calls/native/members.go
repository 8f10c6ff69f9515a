package native

// #include "object.h"
import "C"

// Members returns the world rank of each of the object's size members, without a message.
func (k Kind) Members(h Handle, size int) ([]int32, error) {
	_, worldSize, err := KindComm.Place(World())
	if err != nil {
		return nil, err
	}
	return listMembers(size, worldSize, func(first int, guesses, places []int32) error {
		ranks := make([]int32, len(places))
		for i := range ranks {
			ranks[i] = int32(first + i)
		}
		return check(C.mpiguard_find_members(C.int(k), h.c(), C.int(len(ranks)), ints(ranks), C.int(len(guesses)), ints(guesses), ints(places)))
	})
}

// memberSearch fills places with where the members from first on are among the guesses, or in the world if there are none.
type memberSearch func(first int, guesses, places []int32) error

const (
	// guessesAtOnce bounds the search for one member, where the guess is right.
	guessesAtOnce = 256
	// worthGuessing is the fewest right guesses that pay for their group.
	worthGuessing = 16
)

// listMembers avoids the quadratic time that Open MPI takes to search the world for each member. Most groups consist of
// long runs with one stride, so it searches the world for two members, and then only the ranks that would continue their run.
func listMembers(size, worldSize int, search memberSearch) ([]int32, error) {
	members := make([]int32, size)
	for known, unguessed := 0, 2; known < size; {
		next := min(known+unguessed, size)
		err := search(known, nil, members[known:next])
		if err == nil {
			known, err = followRun(members, next, worldSize, search)
		}
		if err != nil {
			return nil, err
		}
		if known-next >= worthGuessing {
			unguessed = 2
		} else {
			unguessed *= 2
		}
	}
	return members, nil
}

// followRun finds the members that continue the run of the last two that are known, and returns how many are then known.
func followRun(members []int32, known, worldSize int, search memberSearch) (int, error) {
	guesses := make([]int32, 0, min(guessesAtOnce, len(members)-known))
	for known < len(members) && members[known-2] >= 0 && members[known-1] >= 0 {
		stride, most := members[known-1]-members[known-2], min(guessesAtOnce, len(members)-known)
		guesses = guesses[:0]
		for guess := members[known-1] + stride; len(guesses) < most && uint(guess) < uint(worldSize); guess += stride {
			guesses = append(guesses, guess)
		}
		if len(guesses) == 0 {
			break
		}
		places := members[known:][:len(guesses)]
		if err := search(known, guesses, places); err != nil {
			return known, err
		}
		for _, place := range places {
			if place < 0 {
				return known, nil
			}
			members[known] = guesses[place]
			known++
		}
	}
	return known, nil
}
