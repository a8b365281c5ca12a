"""Carries qcomm's messages with the sends and receives of a process group."""

import datetime
import zlib
from typing import Any

import torch
import torch.distributed as dist

from qcomm import _native

DEFAULT_TIMEOUT = 600.0

Messages = list[tuple[int, memoryview]]


class Messenger:
    """What `_native.Transport` calls, also from its worker thread."""

    def __init__(self, group: dist.ProcessGroup) -> None:
        self.group = group
        self.rank = group.rank()
        self.size = group.size()

    def start(self, sends: Messages, receives: Messages, tag: int) -> list[Any]:
        return [
            post([torch.frombuffer(memory, dtype=torch.uint8)], peer, tag)
            for post, messages in ((self.group.recv, receives), (self.group.send, sends))
            for peer, memory in messages
        ]

    def wait(self, work: list[Any], milliseconds: int) -> None:
        for each in work:
            each.wait(datetime.timedelta(milliseconds=milliseconds))

    def largest(self, numbers: list[float]) -> list[float]:
        tensor = torch.tensor(numbers, dtype=torch.float64, device="cpu")
        dist.all_reduce(tensor, dist.ReduceOp.MAX, self.group)
        return tensor.tolist()


def resolve(group: dist.ProcessGroup | None) -> dist.ProcessGroup:
    """The group, or else the default one."""
    if not dist.is_initialized():
        raise _native.InvalidArgument("call torch.distributed.init_process_group first")
    group = dist.group.WORLD if group is None else group
    if not isinstance(group, dist.ProcessGroup):
        raise _native.InvalidArgument("this rank is no member of the process group")
    return group


def connect(group: dist.ProcessGroup | None, timeout: float, **same: object) -> _native.Transport:
    """Collective. A group without Gloo gets one of Gloo beside it.

    It raises `Mismatch` unless each further argument has the same `repr` on all ranks.
    """
    group = resolve(group)
    if "gloo" not in dist.get_backend_config(group):
        ranks = dist.get_process_group_ranks(group)
        # Among some ranks only, PyTorch names a group by how many each of them has made so far.
        is_part = len(ranks) < dist.get_world_size()
        group = dist.new_group(ranks, backend="gloo", use_local_synchronization=is_part)
    messenger = Messenger(resolve(group))
    for name, value in same.items():
        digest = zlib.crc32(repr(value).encode())
        if sum(messenger.largest([digest, -digest])) != 0:
            raise _native.Mismatch(f"{name} differs between the ranks; give all of them the same")
    return _native.Transport(messenger, timeout)
