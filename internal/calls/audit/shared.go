package audit

import "github.com/mpiguard/mpiguard/internal/calls/interpose"

// Foreign code in this process may make collectives on the object too. The wrappers count and sum those, and
// the account takes them in before its own next one, so that both kinds are numbered in one sequence.

// Share links the account to what the wrappers know of its object, which may have had collectives already.
func (a *Account) Share(o interpose.Object) {
	if o.Held() {
		a.shared, a.ours, a.seenByAll = o, o.Ours(), o.Compared()
		a.entered = a.ours.Count
	}
}

// ShareScope has the copies that foreign code makes of the object join its scope.
func (a *Account) ShareScope() {
	if a.shared.Held() && a.Scope != nil {
		a.shared.SetScope(a.Scope.Number())
	}
}

// StopSharing follows the end of the object. The account keeps all that it has.
func (a *Account) StopSharing() {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.shared.Held() {
		a.catchUp()
		a.shared.Release()
		a.shared = interpose.Object{}
	}
}

// catchUp needs the lock.
func (a *Account) catchUp() {
	if a.shared.Held() && a.shared.Made() != a.theirs.Count {
		a.theirs = a.shared.Theirs()
		a.entered = a.ours.Count + a.theirs.Count
		a.history.add(a.entered, a.checksum())
	}
}

// SeenByAll tells whether all members have the wrappers, which count foreign collectives and give them our own operations for integers.
func (a *Account) SeenByAll() bool { return a.seenByAll }

// FromGo counts the collectives from Go that have passed our checks.
func (a *Account) FromGo() uint64 { return a.ours.Count }

// FromForeign counts those of foreign code, with one in progress. Any goroutine may call it.
func (a *Account) FromForeign() uint64 {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.shared.Held() {
		return a.shared.Entered()
	}
	return a.theirs.Count
}

// CommonID is the ID by which hang reports know the object in both languages. Any goroutine may call it.
func (a *Account) CommonID() uint64 {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.shared.Held() && !a.Agreed() {
		return a.shared.ID()
	}
	return a.ID
}
