package group

// Missing returns the world ranks of the members that are not among the survivors, who must be in the same order.
// It stops at the last of them, so it takes no time if no rank has died.
func Missing(members, survivors []int32) (missing []int) {
	for ; len(members) > len(survivors); members = members[1:] {
		if len(survivors) > 0 && survivors[0] == members[0] {
			survivors = survivors[1:]
		} else {
			missing = append(missing, int(members[0]))
		}
	}
	return missing
}
