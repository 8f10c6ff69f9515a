package param

// AllAreOurs tells whether the settings say that every rank of the job is an mpiguard program.
func (s *Settings) AllAreOurs() bool { return s.Peers && s.PeerList == nil }
