"""The communication hook of `DistributedDataParallel`.

DDP lays its buckets out again after the first step, and a residual must stay with its parameter.
So the hook has fixed groups of parameters, chosen as DDP will most likely choose its buckets. A
group's call starts once the buckets with all its gradients have come.
"""

import dataclasses
import fnmatch
import functools

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from qcomm import _native
from qcomm.torch import _tensors
from qcomm.torch._hook import Hook
from qcomm.torch._transport import connect

Parameters = dict[str, torch.nn.Parameter]

FIRST_GROUP_BYTES = 1 << 20
UNCOMPRESSED = {torch.float16: "fp16", torch.bfloat16: "bf16"}  # "none" would send 32 bits.


@dataclasses.dataclass
class Call:
    """One group in one step."""

    gradients: dict[int, torch.Tensor] = dataclasses.field(default_factory=dict)
    done: Future[None] = dataclasses.field(default_factory=Future)

    def finish(self, error: Exception | None) -> None:
        if error is None:
            self.done.set_result(None)
        else:
            self.done.set_exception(error)  # type: ignore[arg-type]


def dense_parameters(model: DistributedDataParallel) -> Parameters:
    """Those whose gradients come to the hook as dense tensors."""
    sparse = {
        id(module.weight)
        for module in model.modules()
        if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag) and module.sparse
    }
    return {
        name: parameter
        for name, parameter in model.module.named_parameters()
        if parameter.requires_grad
        and name not in model.parameters_to_ignore
        and id(parameter) not in sparse
    }


def matching(model: DistributedDataParallel, patterns: list[str]) -> set[int]:
    """The ids of the parameters that the patterns name, with or without DDP's prefix."""
    named = list(model.module.named_parameters(remove_duplicate=False))
    found: set[int] = set()
    for pattern in patterns:
        own = {
            id(parameter)
            for name, parameter in named
            if any(fnmatch.fnmatchcase(each, pattern) for each in (name, "module." + name))
        }
        if not own:
            raise _native.InvalidArgument(
                f"uncompressed has {pattern!r}, which names no parameter; the first is "
                f"{named[0][0]!r}, and * matches any text"
            )
        found |= own
    return found


def cut_into_groups(parameters: Parameters, first_bytes: int, most_bytes: int) -> list[list[str]]:
    """From the last parameter to the first. A group has one type, and ends once it is full."""
    groups: list[list[str]] = []
    filling: dict[torch.dtype, tuple[list[str], int]] = {}
    for name, parameter in reversed(parameters.items()):
        group, room = filling.pop(parameter.dtype, ([], most_bytes if groups else first_bytes))
        if not group:
            groups.append(group)
        group.append(name)
        if parameter.nbytes < room:
            filling[parameter.dtype] = (group, room - parameter.nbytes)
    return groups


class DdpHook(Hook):
    def __init__(
        self,
        model: DistributedDataParallel,
        stack: str,
        uncompressed: list[str],
        scaler: torch.amp.GradScaler | None,
        timeout: float,
    ) -> None:
        if getattr(model, "skip_all_reduce_unused_params", False):
            raise _native.InvalidArgument(
                "with skip_all_reduce_unused_params, DDP hides buckets from its hook; turn it off"
            )
        parameters = dense_parameters(model)
        for parameter in parameters.values():
            _tensors.check(parameter)
        exact = matching(model, uncompressed)
        cap = model.bucket_bytes_cap
        lossy, plain = (
            cut_into_groups(
                {
                    name: each
                    for name, each in parameters.items()
                    if (id(each) in exact) == is_exact
                },
                cap if is_exact else min(cap, FIRST_GROUP_BYTES),
                cap,
            )
            for is_exact in (False, True)
        )
        choice = [id(each) in exact for each in parameters.values()]
        transport = connect(model.process_group, timeout, uncompressed=choice)
        stacks = [UNCOMPRESSED.get(parameters[group[0]].dtype, "none") for group in plain]
        others = {each: _native.Collective(each, transport, False) for each in sorted(set(stacks))}
        own = _native.Collective(stack, transport, False)
        super().__init__([own, *others.values()], lossy, model, scaler)
        self._collective_of = [own] * len(lossy) + [others[each] for each in stacks]
        self._process_group = model.process_group
        self._groups = [[parameters[name] for name in group] for group in lossy + plain]
        self._group_of = {id(each): g for g, group in enumerate(self._groups) for each in group}
        self._calls: list[Call] = []
        self._places: dict[int, int] = {}
        model.register_comm_hook(self, DdpHook._reduce)

    def _reduce(self, bucket: GradBucket) -> Future[torch.Tensor]:
        if bucket.index() == 0:
            self._begin_step()
            self._calls = [Call() for _ in self._groups]
            self._places = {slot: place for place, slot in enumerate(self._order)}
            self._order = []
        buffer = bucket.buffer()
        awaited = self._reduce_sparse(buffer) if buffer.is_sparse else self._add(bucket)
        if bucket.is_last():
            for group, call in zip(self._groups, self._calls, strict=True):
                if len(call.gradients) < len(group):
                    call.finish(_native.Error("DDP has left out a parameter that it had at first"))
        return torch.futures.collect_all(awaited).then(functools.partial(unless_failed, buffer))

    def _add(self, bucket: GradBucket) -> list[Future[None]]:
        """Hands a bucket's gradients to their groups, and starts those that are then complete."""
        touched: dict[int, Call] = {}
        parameters = bucket.parameters()
        pieces = bucket.buffer().split([parameter.numel() for parameter in parameters])
        for parameter, gradient in zip(parameters, pieces, strict=True):
            slot = self._group_of.get(id(parameter))
            if slot is None:
                raise _native.InvalidArgument("the model's parameters have changed since register")
            touched[slot] = self._calls[slot]
            touched[slot].gradients[id(parameter)] = gradient
        # A resumed run begins with one bucket, and then repeats the order of the saved run.
        for slot in sorted(touched, key=lambda each: self._places.get(each, each)):
            group, call = self._groups[slot], touched[slot]
            if len(call.gradients) == len(group):
                tensors = [
                    _tensors.native(
                        call.gradients[id(each)], each.shape[0] if each.dim() > 1 else 1
                    )
                    for each in group
                ]
                self._collective_of[slot].reduce(tensors, True, slot, call.finish)
                self._order.append(slot)
        return [call.done for call in touched.values()]

    def _reduce_sparse(self, gradient: torch.Tensor) -> list[Future[None]]:
        gradient.div_(self._process_group.size())
        return [dist.all_reduce(gradient, group=self._process_group, async_op=True).get_future()]


def unless_failed(buffer: torch.Tensor, calls: Future[list[Future[None]]]) -> torch.Tensor:
    for call in calls.value():
        call.value()
    return buffer
