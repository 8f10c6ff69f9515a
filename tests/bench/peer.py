"""Races mpi4py's ping-pong of a small value against the C loop, in alternating rounds of one job."""

import ctypes
import statistics
import sys
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
loops = ctypes.CDLL(sys.argv[1])


def value_ratio() -> float:
    buf, rank, times = ctypes.create_string_buffer(8), world.rank, 200
    world.Barrier()
    began = time.perf_counter()
    loops.pingpong_loop(buf, 8, rank, times)
    middle = time.perf_counter()
    for _ in range(times):
        if rank == 0:
            world.send({"ID": 7, "Name": "seven", "Weight": 0.5}, 1)
        got = world.recv(source=1 - rank)
        if rank == 1:
            world.send(got, 0)
    return (time.perf_counter() - middle) / (middle - began)


median = statistics.median(value_ratio() for _ in range(101))
if world.rank == 0:
    print(f"value: mpi4py/C = {median}")
