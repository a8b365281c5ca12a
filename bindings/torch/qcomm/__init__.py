"""Compressed collectives. `qcomm.torch` has the interface for PyTorch."""

from qcomm import torch
from qcomm._native import (
    DamagedStream,
    Error,
    InvalidArgument,
    Mismatch,
    Timeout,
    TransportError,
)

__all__ = [
    "DamagedStream",
    "Error",
    "InvalidArgument",
    "Mismatch",
    "Timeout",
    "TransportError",
    "torch",
]
