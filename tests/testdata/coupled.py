"""The last rank of a job whose other ranks are Go programs."""
import sys
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
own = world.Split(1)
number = array("q", [world.rank])
world.Allreduce(MPI.IN_PLACE, [number, MPI.INT64_T])
print("Python has the sum", number[0], flush=True)
if sys.argv[1] == "abort":
    world.Abort(7)
world.Recv([number, MPI.INT64_T], source=MPI.ANY_SOURCE, tag=MPI.ANY_TAG)
own.Free()
