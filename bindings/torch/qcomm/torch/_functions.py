"""Calls on single tensors."""

import atexit
import contextlib
import dataclasses
from typing import Any

import torch
import torch.distributed as dist

from qcomm import _native
from qcomm.torch import _tensors
from qcomm.torch._transport import DEFAULT_TIMEOUT, connect, resolve

# By the numbers of C++'s `ElementType`.
STREAM_DTYPES = {0: torch.float32, 1: torch.float64, 4: torch.float16, 5: torch.bfloat16}
NO_SLOT = -(2**31)


@dataclasses.dataclass
class Connection:
    transport: _native.Transport
    collectives: dict[str, _native.Collective] = dataclasses.field(default_factory=dict)

    def collective(self, stack: str) -> _native.Collective:
        if stack not in self.collectives:
            self.collectives[stack] = _native.Collective(stack, self.transport, False)
        return self.collectives[stack]

    def refuse(self) -> None:
        """Makes the other ranks' call fail, which would otherwise meet this rank's next one."""
        nothing = _tensors.native(torch.empty(0, dtype=torch.float32, device="cpu"))
        with contextlib.suppress(_native.Mismatch):
            self.collective("none").reduce([nothing], False, NO_SLOT, None)


connections: dict[dist.ProcessGroup, Connection] = {}
atexit.register(connections.clear)  # While PyTorch still works.


def is_alive(group: dist.ProcessGroup) -> bool:
    try:
        dist.get_backend(group)
    except (ValueError, RuntimeError):
        return False
    return True


def all_reduce(
    tensor: torch.Tensor,
    stack: str = "adaptive(4.25)",
    *,
    op: Any = dist.ReduceOp.SUM,
    group: dist.ProcessGroup | None = None,
    slot: int = 0,
) -> torch.Tensor:
    """Sums a tensor over all ranks in place, or averages it for `ReduceOp.AVG`, and returns it.

    Every rank gets the same bits. A stack with state keeps it for each `slot`, so give each tensor
    its own. The first call on a group measures the link.

    Raises:
        InvalidArgument: The tensor, the stack or `op` cannot be used.
        Mismatch: The ranks' calls differ, or another rank has a bad argument.
        TransportError: A rank has failed or stays silent.
    """
    group = resolve(group)
    if group not in connections:
        for old in [each for each in connections if not is_alive(each)]:
            del connections[old]
        connections[group] = Connection(connect(group, DEFAULT_TIMEOUT))
    connection = connections[group]
    try:
        if op not in (dist.ReduceOp.SUM, dist.ReduceOp.AVG):
            raise _native.InvalidArgument(f"op is {op}; use ReduceOp.SUM or ReduceOp.AVG")
        _tensors.check(tensor)
        if not isinstance(slot, int) or abs(slot) >= -NO_SLOT:
            raise _native.InvalidArgument(f"slot is {slot!r}; use an integer of 32 bits")
        collective = connection.collective(stack)
        values = tensor.detach().resolve_neg().contiguous()
        matrix = _tensors.native(values, values.shape[0] if values.dim() > 1 else 1)
    except Exception:
        connection.refuse()
        raise
    collective.reduce([matrix], op == dist.ReduceOp.AVG, slot, None)
    tensor.detach().copy_(values)
    return tensor


@dataclasses.dataclass(frozen=True)
class Compressed:
    """A compressed tensor. Its length is that of its stream."""

    stream: bytes = dataclasses.field(repr=False)
    """What the C++ library's `decompress` reads."""
    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    def __len__(self) -> int:
        return len(self.stream)


torch.serialization.add_safe_globals([Compressed])


def compress(tensor: torch.Tensor, stack: str) -> Compressed:
    """Compresses a tensor with a stack that keeps no state, such as "bounded(relative=1e-3)".

    Raises:
        InvalidArgument: The tensor or the stack cannot be used.
    """
    _tensors.check(tensor)
    values = tensor.detach().resolve_neg().contiguous()
    extents = values.flatten(0, -3).shape if values.dim() > 3 else values.shape
    stream = _native.compress(stack, _tensors.native(values), extents if values.numel() else ())
    return Compressed(stream, tuple(tensor.shape), tensor.dtype, tensor.device)


def decompress(compressed: Compressed | bytes) -> torch.Tensor:
    """Restores a tensor. A bare stream gives one on the CPU, with the stream's type and shape.

    Raises:
        DamagedStream: The bytes are not intact.
    """
    given = compressed if isinstance(compressed, Compressed) else None
    stream = compressed.stream if isinstance(compressed, Compressed) else bytes(compressed)
    kind, extents = _native.inspect(stream)
    if kind not in STREAM_DTYPES:
        raise _native.InvalidArgument("the stream has values of a type that this package lacks")
    values = torch.empty(
        extents, dtype=STREAM_DTYPES[kind], device=given.device if given else "cpu"
    )
    _native.decompress(stream, _tensors.native(values))
    return values if given is None else values.reshape(given.shape)
