"""The reduce-scatter of `FullyShardedDataParallel`, and of `fully_shard`."""

import dataclasses
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist

from qcomm import _native
from qcomm.torch import _shards, _tensors
from qcomm.torch._hook import Hook
from qcomm.torch._transport import connect


class FsdpHook(Hook):
    """Each unit of the model, whose gradients FSDP reduces together, has a slot."""

    def __init__(
        self,
        model: torch.nn.Module,
        stack: str,
        scaler: torch.amp.GradScaler | None,
        timeout: float,
    ) -> None:
        # It takes a second to import, which a user of DDP is spared.
        from torch.distributed import fsdp

        wraps = isinstance(model, fsdp.FullyShardedDataParallel)
        kind: Any = fsdp.FullyShardedDataParallel
        if not wraps:
            kind = getattr(fsdp, "FSDPModule", ())
        if not isinstance(model, kind):
            raise _native.InvalidArgument(
                f"the model is a {type(model).__name__}; wrap it in DistributedDataParallel or "
                "FSDP before register"
            )
        root: Any = model
        units: dict[str, Any] = {
            name: module for name, module in root.named_modules() if isinstance(module, kind)
        }
        if not wraps and not hasattr(root, "set_custom_reduce_scatter"):
            raise _native.InvalidArgument(
                f"fully_shard of PyTorch {torch.__version__} cannot take another reduce-scatter; "
                "use a later version, or FullyShardedDataParallel"
            )
        self._group = root.process_group if wraps else sharding_group(root)
        whole = fsdp.ShardingStrategy.NO_SHARD
        scatters = not wraps or root.sharding_strategy != whole
        for name, unit in units.items() if wraps else ():
            if unit.process_group != self._group or (unit.sharding_strategy != whole) != scatters:
                raise _native.InvalidArgument(
                    f"the unit {name!r} is sharded otherwise than the root; all must have one "
                    "process group, and either all or none may have NO_SHARD"
                )
        collective = _native.Collective(stack, connect(self._group, timeout), scatters)
        super().__init__([collective], [[name] for name in units], model, scaler)
        self._is_new_step = True
        self._units = [weakref.proxy(unit) for unit in units.values()]  # They own the hook.
        self._wraps = wraps
        self._scatters = scatters
        self._has_summed = False
        if wraps:
            root.register_comm_hook(None, lambda slot, *tensors: self.reduce(slot, True, tensors))
        for slot, unit in enumerate(units.values()):
            if wraps:
                unit._comm_hook_state = slot  # FSDP gives all units one state.
            else:
                unit.set_custom_reduce_scatter(ReduceScatter(self, slot, self._group))
        root.register_forward_pre_hook(self._note_forward)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"summed": self._has_summed}

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        super().load_state_dict(state)
        first = state if isinstance(state, Mapping) else state[0]
        self._has_summed = first.get("summed", False)

    def _for_these_ranks(self, states: Sequence[Mapping[str, Any]]) -> list[bytes]:
        if len(states) == self._group.size():
            return super()._for_these_ranks(states)
        reshard = _shards.reshard_flat if self._wraps else _shards.reshard_parameters
        shards = self._group.size() if self._scatters else 1

        def change(slot: int, old_ranks: int, value_bytes: int, array: bytearray) -> bytearray:
            if any(each.get("summed") for each in states):
                raise _native.InvalidArgument(
                    "FSDP asked for sums and divided them itself, so the residuals of "
                    f"{old_ranks} ranks have the wrong scale for {self._group.size()}; leave the "
                    "hook's state out, and they begin at zero"
                )
            dtype = torch.float32 if value_bytes == 4 else torch.float64
            old = torch.frombuffer(array, dtype=dtype)
            values = reshard(self._units[slot], old, old_ranks, shards)
            changed = bytearray(values.nbytes)
            torch.frombuffer(changed, dtype=dtype).copy_(values)
            return changed

        return [_native.with_residuals(each["state"], change) for each in states]

    def _note_forward(self, *_: object) -> None:
        self._is_new_step = True

    def reduce(self, slot: int, mean: bool, tensors: Sequence[torch.Tensor]) -> None:
        if self._is_new_step:
            self._is_new_step = False
            self._begin_step()
        self._has_summed = self._has_summed or not mean
        self._collectives[0].reduce([_tensors.native(each) for each in tensors], mean, slot, None)


def sharding_group(model: torch.nn.Module) -> dist.ProcessGroup:
    """Of a model that `fully_shard` has sharded: with replicas, its mesh's second dimension."""
    for parameter in model.parameters():
        if (mesh := getattr(parameter, "device_mesh", None)) is not None:
            shards = [not place.is_replicate() for place in getattr(parameter, "placements", ())]
            group: dist.ProcessGroup = mesh.get_group(shards.index(True))
            return group
    raise _native.InvalidArgument("the model has no sharded parameter; register before a forward")


@dataclasses.dataclass
class ReduceScatter:
    """What `set_custom_reduce_scatter` takes."""

    hook: FsdpHook
    slot: int
    group: dist.ProcessGroup

    def allocate(self, size: Sequence[int], **options: Any) -> torch.Tensor:
        return torch.empty(*size, **options)

    def __call__(
        self,
        output_tensor: torch.Tensor,
        input_tensor: torch.Tensor,
        group: dist.ProcessGroup,
        op: Any,
        async_op: bool = False,
    ) -> None:
        if group is not self.group:
            raise _native.InvalidArgument("all units of the model must be sharded over one group")
        if op not in (dist.ReduceOp.SUM, dist.ReduceOp.AVG):
            raise _native.InvalidArgument("qcomm cannot apply a gradient_divide_factor")
        self.hook.reduce(self.slot, op == dist.ReduceOp.AVG, (input_tensor, output_tensor))
