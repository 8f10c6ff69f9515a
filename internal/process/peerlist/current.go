package peerlist

import "sync/atomic"

type job struct{ peers, foreign List }

var current atomic.Pointer[job]

func init() { current.Store(new(job)) }

// Use makes l the peers of this job, which has size ranks.
func Use(l List, size int) { current.Store(&job{l, l.Others(size)}) }

// Peers returns this job's peers. There are none before Init, or with peers=off.
func Peers() List { return current.Load().peers }

// Foreign returns the ranks that are known not to be peers. With peers=off, none is.
func Foreign() List { return current.Load().foreign }
