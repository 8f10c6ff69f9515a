package param

// AllAreOurs tells whether every rank of the job is an mpiguard program.
func (s *Settings) AllAreOurs() bool { return s.Values[find("peers")].Value == "on" }
