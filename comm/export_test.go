package comm

import (
	"context"
	"errors"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Row is a collective in one of its forms, so that the table's test needs no list of its own.
type Row struct {
	*row
	form native.Form
}

// Rows lists every form of every collective.
func Rows() (rows []Row) {
	for _, r := range table {
		for form, op := range r.ops {
			if op != nil {
				rows = append(rows, Row{r, native.Form(form)})
			}
		}
	}
	return rows
}

func (r Row) Name() string         { return r.ops[r.form].Name }
func (r Row) Reduces() bool        { return r.reduces }
func (r Row) Rooted() bool         { return r.root != noRoot }
func (r Row) OnlyRootSends() bool  { return r.root == rootSends }
func (r Row) OnlyRootGets() bool   { return r.root == rootReceives }
func (r Row) HasSend() bool        { return r.send != unused }
func (r Row) HasRecv() bool        { return r.recv != unused }
func (r Row) SendsToEach() bool    { return r.send >= blocks }
func (r Row) GetsFromEach() bool   { return r.recv >= blocks }
func (r Row) Counted() bool        { return r.isCounted() }
func (r Row) InPlaceAtStart() bool { return r.inPlace == atStart }

// CallRow makes the call, and completes it.
func CallRow[T any](c *Comm, r Row, send []T, sendCounts []int, recv []T, recvCounts []int, op Op, root int) error {
	k := &native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Op: native.Op(op), Root: root}
	if r.send == counted {
		k.SendCounts = sendCounts
	}
	if r.recv == counted {
		k.RecvCounts = recvCounts
	}
	if r.form == native.Blocking {
		return r.run(c, k)
	}
	request, err := r.start(c, k, r.form)
	if err != nil {
		return err
	}
	if r.form == native.Repeated {
		err = request.Start()
	}
	return errors.Join(err, WaitAll(context.Background(), request), request.Free())
}
