# A Python program that forks, and enables a fault handler, after a Go library's Init.
import ctypes
import faulthandler
import multiprocessing
import signal
import sys
import time

from mpi4py import MPI


def fault_handler():
    action = (ctypes.c_void_p * 32)()
    ctypes.CDLL(None).sigaction(signal.SIGSEGV, None, action)
    return action[0]


plugin = ctypes.CDLL(sys.argv[1])
plugin.count_ranks(MPI.COMM_WORLD.py2f())
child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,))
child.start()
child.terminate()
child.join()
print("the child ends with", child.exitcode, flush=True)

faulthandler.enable()
pythons, until = fault_handler(), time.time() + 5
while fault_handler() == pythons and time.time() < until:
    time.sleep(0.05)
print("Go recovers:", plugin.recovers_from_nil(), flush=True)
plugin.finalize()
