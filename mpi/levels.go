package mpi

import (
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// compareLevels deals with a library whose ranks need one thread level. It must make the private communicator's first collectives.
func (j *job) compareLevels() error {
	if !native.NeedsEqualLevels() {
		return nil
	}
	mixed, err := j.alignPeers()
	switch {
	case native.LevelIsDeclared() && !mixed:
	case j.Peers:
		j.unknownLevels = peerlist.Foreign()
	default:
		j.unknownLevels = launcher.OtherProgramsOnHost(j.adopted)
	}
	return err
}

// alignPeers has all peers use the same algorithms, and tells whether their levels differ.
func (j *job) alignPeers() (mixed bool, err error) {
	if !j.Peers {
		return false, nil
	}
	threaded := native.ThreadLevel() == native.ThreadMultiple
	some := []bool{threaded, !threaded}
	if err := native.Combine(j.private, some, native.LogicalOr); err != nil || !some[0] || !some[1] {
		return false, err
	}
	aligned := []bool{threaded || native.ChooseAsIfThreaded()}
	if err := native.Combine(j.private, aligned, native.LogicalAnd); err != nil || aligned[0] {
		return true, err
	}
	return true, core.Refuse(errhandler.ErrUnsupportedOperation,
		"only some ranks have %s, with which this library's collectives go wrong; give mpirun -genv %s none", native.ThreadMultiple, native.DeviceVariable)
}
