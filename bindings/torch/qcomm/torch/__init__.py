"""Compressed gradients and activations for PyTorch. docs/pytorch.md is the manual."""

from collections.abc import Iterable

import torch
from torch.nn.parallel import DistributedDataParallel

from qcomm._native import InvalidArgument
from qcomm.torch._activations import compress_activations
from qcomm.torch._ddp import DdpHook
from qcomm.torch._fsdp import FsdpHook
from qcomm.torch._functions import Compressed, all_reduce, compress, decompress
from qcomm.torch._hook import Hook, Stats
from qcomm.torch._transport import DEFAULT_TIMEOUT

__all__ = [
    "Compressed",
    "Hook",
    "Stats",
    "all_reduce",
    "compress",
    "compress_activations",
    "decompress",
    "register",
]


def register(
    model: torch.nn.Module,
    stack: str = "adaptive(4.25)",
    *,
    uncompressed: str | Iterable[str] = (),
    scaler: torch.amp.GradScaler | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Hook:
    """Has a DDP or FSDP model average its gradients through `stack`.

    Every rank must call it, before the first backward pass.

    Args:
        model: A `DistributedDataParallel`, a `FullyShardedDataParallel`, or a module to which
            `fully_shard` was applied.
        stack: A compressor and optionally a reducer, such as "ef+topk(0.01)" or "block(8)/ring".
        uncompressed: For DDP, the names of parameters to send as they are. They may hold the
            wildcards of `fnmatch`.
        scaler: The `GradScaler` of the loss. Only a stack with state needs it, and finds it by
            itself if the program has only one.
        timeout: How many seconds to wait for a silent rank.

    Raises:
        InvalidArgument: The model, the stack or a name cannot be used.
    """
    patterns = [uncompressed] if isinstance(uncompressed, str) else list(uncompressed)
    model = getattr(model, "_orig_mod", model)  # That of `torch.compile`.
    if isinstance(model, DistributedDataParallel):
        return DdpHook(model, stack, patterns, scaler, timeout)
    if patterns:
        raise InvalidArgument("only DDP can leave parameters uncompressed, since FSDP joins them")
    return FsdpHook(model, stack, scaler, timeout)
