"""Lets a smooth field diffuse by two-dimensional FFTs, with a slab of it on each rank."""

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

SIZE = 512
STEPS = 10
WORLD = MPI.COMM_WORLD
ROWS = SIZE // WORLD.size

Slab = NDArray[np.complex128]


def transpose(slab: Slab) -> Slab:
    """Returns this rank's rows of the transposed field."""
    sent = np.ascontiguousarray(slab.T)
    received = np.empty((WORLD.size, ROWS, ROWS), dtype=np.complex128)
    WORLD.Alltoall(sent, received)
    return received.transpose(1, 0, 2).reshape(ROWS, SIZE)


def main() -> None:
    """Prints the mean square of the field after the last step."""
    own = slice(WORLD.rank * ROWS, (WORLD.rank + 1) * ROWS)
    x = np.linspace(0, 2 * np.pi, SIZE, endpoint=False)
    k = np.fft.fftfreq(SIZE, 1 / SIZE)
    decay = np.exp(-1e-4 * (k[own, None] ** 2 + k**2))
    field = (1 / (2.01 + np.sin(x[own, None]) + np.cos(3 * x))).astype(np.complex128)
    for _ in range(STEPS):
        spectrum = np.fft.fft(transpose(np.fft.fft(field))) * decay
        field = np.fft.ifft(transpose(np.fft.ifft(spectrum)))
    total = WORLD.allreduce(float(np.sum(np.abs(field) ** 2)))
    if WORLD.rank == 0:
        print(f"{total / SIZE**2:.12f}")


main()
