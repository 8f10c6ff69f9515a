package calls

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Under ULFM the library's own persistent collectives are used. Those without work, as on one rank, are another kind of request.
func TestPersistentCollectivesLeaveNoMemoryUnderULFM(t *testing.T) {
	for _, ranks := range []int{1, 3} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			mpitest.Config{ULFM: true}.Run(t, ranks, func(t *testing.T, world *comm.Comm) {
				const rounds, mebibytes = 32, 4
				runtime.LockOSThread() // malloc would keep freed work space for each thread that this goroutine has run on.
				defer runtime.UnlockOSThread()
				terms, sums := make([]float64, mebibytes<<17), make([]float64, mebibytes<<17)
				round := func(term float64) {
					terms[0] = term
					for starts := range 3 {
						for _, length := range []int{0, 1} {
							startAndFree(harness.Get(comm.BcastInit(world, terms[:length], 0)), starts)
							startAndFree(harness.Get(comm.AllreduceInit(world, sums[:length], sums[:length], comm.Max)), starts)
						}
					}
					startAndFree(harness.Get(comm.AllreduceInit(world, terms, sums, comm.Sum)), 1)
					assert.Equal(t, term*float64(ranks), sums[0])
				}
				round(-1)
				before := residentBytes()
				for i := range rounds {
					round(float64(i))
				}
				assert.Less(t, residentBytes()-before, rounds*mebibytes<<20/4, "the growth of the resident memory")
			})
		})
	}
}

func startAndFree(request *comm.Request, starts int) {
	for range starts {
		harness.Must(request.Start())
		harness.Get(request.Wait(context.Background()))
	}
	harness.Must(request.Free())
}
