"""How FSDP lays out the input of a unit's reduce-scatter, which depends on the number of ranks."""

import dataclasses
import math
from typing import Any

import torch

from qcomm import _native


@dataclasses.dataclass(frozen=True)
class Sharded:
    """A parameter under `fully_shard`, which pads one dimension and cuts it into equal chunks."""

    shape: tuple[int, ...]
    dim: int

    def chunk_shape(self, ranks: int) -> list[int]:
        shape = list(self.shape)
        shape[self.dim] = -(-shape[self.dim] // ranks)
        return shape

    def reshard(self, chunks: torch.Tensor, ranks: int) -> torch.Tensor:
        """Takes a row for each old rank's chunk, and returns a row for each new one's."""
        old = chunks.reshape(len(chunks), *self.chunk_shape(len(chunks)))
        whole = torch.cat(old.unbind(), self.dim).narrow(self.dim, 0, self.shape[self.dim])
        shape = self.chunk_shape(ranks)
        shape[self.dim] *= ranks
        padded = whole.new_zeros(shape)
        padded.narrow(self.dim, 0, self.shape[self.dim]).copy_(whole)
        return torch.stack(padded.tensor_split(ranks, self.dim)).reshape(ranks, -1)


def reshard_parameters(unit: Any, values: torch.Tensor, old_ranks: int, ranks: int) -> torch.Tensor:
    """For `fully_shard`, where each rank's part holds its chunk of every parameter."""
    parameters = [
        Sharded(tuple(each._orig_size), each.fsdp_placement.dim)
        for each in unit._get_fsdp_state()._fsdp_param_group.fsdp_params
        if each.sharded_param.requires_grad
    ]
    lengths = [math.prod(each.chunk_shape(old_ranks)) for each in parameters]
    if len(values) != old_ranks * sum(lengths):
        raise misfit(values, old_ranks * sum(lengths))
    columns = values.view(old_ranks, -1).split(lengths, dim=1)
    chunks = [each.reshard(old, ranks) for each, old in zip(parameters, columns, strict=True)]
    return torch.cat(chunks, dim=1).flatten()


def reshard_flat(unit: Any, values: torch.Tensor, old_ranks: int, ranks: int) -> torch.Tensor:
    """For `FullyShardedDataParallel`, which only pads the end of its flat parameter."""
    length = unit._flat_param._sharded_size.numel() * ranks
    if not -ranks < len(values) - length < old_ranks:
        raise misfit(values, length)
    return torch.nn.functional.pad(values, (0, length - len(values)))


def misfit(values: torch.Tensor, length: int) -> _native.InvalidArgument:
    return _native.InvalidArgument(
        f"the state has {len(values)} residuals for a unit with {length} gradients; for another "
        "number of ranks, the same parameters must be trained, and each must get a gradient"
    )
