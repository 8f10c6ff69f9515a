// Package release has atomic stores with release ordering: whoever loads the value sees all that came before the store.
//
// Unlike those of sync/atomic, such a store may take effect after a later load. So it suits giving something up, and
// not announcing oneself before looking for others. On amd64 it spares a locked instruction, which short calls notice.
package release
