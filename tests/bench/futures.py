"""Counts the empty tasks that mpi4py.futures does in a second."""

import time

from mpi4py.futures import MPICommExecutor

TASKS = 5000

with MPICommExecutor() as executor:
    if executor is not None:
        list(executor.map(abs, range(100)))
        began = time.perf_counter()
        list(executor.map(abs, range(TASKS)))
        print(f"futures = {TASKS / (time.perf_counter() - began)}")
