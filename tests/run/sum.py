#!/usr/bin/python3
"""Sums an array with mpi4py, and prints whether the result is exact."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
values = np.full(5000, 1 / 3 if world.rank == 0 else 0.0)
world.Allreduce(MPI.IN_PLACE, values)
error = np.abs(values - 1 / 3).max()
if world.rank == 0:
    print("sums/mpi4py", "exact" if error == 0 else "close" if error < 1e-6 else "wrong")
