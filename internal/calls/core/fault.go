package core

import (
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/inject"
)

// faultDue returns the fault that is to be injected into a call, if any.
func (b *Base) faultDue(op *call.Op) *inject.Fault {
	if !inject.Armed() || b == nil || gate.Load()&(gateClosed|gateAborting) != 0 {
		return nil
	}
	return inject.Due(op, b.kind)
}

// fire returns the failure that refuses the call, or else the one that the ranks are to agree on in it.
func (b *Base) fire(fault *inject.Fault, op *call.Op) (refusal, shared error) {
	err := fault.Fire(op)
	if err == nil || op.Agrees {
		return nil, err
	}
	b.NoteFailure(err)
	return err, nil
}
