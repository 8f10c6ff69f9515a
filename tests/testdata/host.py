# A Python program that starts MPI, loads a Go library, and has signal handlers of its own.
import ctypes
import os
import signal
import sys

from mpi4py import MPI

got = []


def handle(*signals):
    for number in signals:
        signal.signal(number, lambda number, frame: got.append(number))
    return signals


def say(line):
    os.write(1, f"{line}\n".encode())


def check(when):
    got.clear()
    for number in handled:
        signal.raise_signal(number)
    say(f"{when}, the host gets {len(got)} signals")


handled = handle(signal.SIGTERM, signal.SIGUSR1, signal.SIGABRT)
plugin = ctypes.CDLL(sys.argv[1])
handled += handle(signal.SIGINT, signal.SIGALRM, signal.SIGXCPU)
say(f"Go counts {plugin.count_ranks(MPI.COMM_WORLD.py2f())}")
handled += handle(signal.SIGHUP, signal.SIGUSR2)
check("while Go runs")
plugin.finalize()
check("after Finalize")
