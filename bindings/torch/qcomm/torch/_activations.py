"""Compresses the tensors that autograd saves for the backward pass."""

import dataclasses
import re
import weakref
from collections.abc import Callable

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from qcomm import _native
from qcomm.torch import _tensors

NARROW_INTEGERS = (torch.int8, torch.int16, torch.int32)

# These save their inputs and then their result. Their backward pass compares them, or takes the
# exponential of their difference.
COMPARING = re.compile(
    "(Amax|Amin|Aminmax|Median|Nanmedian|Logsumexp|Logcumsumexp|LinalgVectorNorm)Backward0"
    "|(ScatterReduce|IndexReduce|SegmentReduce|Dist|Cdist|Pdist|EuclideanDist|ForeachNorm)Backward0"
    "|(Max|Min)Backward1|NormBackward[0-3]"
)

# A backward pass takes the exponential of log-probabilities, and divides by p and by 1 - p.
SENSITIVE = re.compile("LogSoftmax|Sigmoid")


@dataclasses.dataclass
class Packed:
    restore: Callable[[], torch.Tensor]
    storage: StorageWeakRef | None = None  # While it lives, no other storage gets the same key.


def is_weight(tensor: torch.Tensor) -> bool:
    """Whether it is a parameter, a view of one, or the copy of one that autocast keeps."""
    base = tensor if tensor._base is None else tensor._base
    step = base.grad_fn
    if step is not None and step.name() == "ToCopyBackward0":
        base = getattr(step.next_functions[0][0], "variable", base)
    return isinstance(base, torch.nn.Parameter)


def made_by(tensor: torch.Tensor) -> str:
    """The name of the operation that gave the tensor, or the one that it is a view of."""
    step = (tensor if tensor._base is None else tensor._base).grad_fn
    return "" if step is None else step.name()


def keep(tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
    """Keeps it as autograd would. With hooks, autograd no longer looks for changes itself."""
    kept = tensor.detach()
    version = kept._version

    def restore() -> torch.Tensor:
        if kept._version != version:
            raise _native.Error(
                f"a tensor of shape {tuple(kept.shape)} that the backward pass needs has been "
                "modified by an inplace operation"
            )
        return kept

    return restore


class compress_activations(torch.autograd.graph.saved_tensors_hooks):
    """A context in which the tensors that autograd saves are compressed with `stack`.

    Make it once and enter it in every step, so that it reuses its memory. Zeros stay zeros, and
    the other outputs of a ReLU stay above zero. Parameters, and tensors of fewer than `least`
    values, are kept as they are. Integers, and floats that need no gradient or come from a
    log-softmax or a sigmoid, are compressed without loss. What a maximum or a norm needs is kept.

    Attributes:
        raw_bytes: What the tensors that were saved since it was last entered would have taken,
            without the parameters.
        stored_bytes: What they have taken.

    Raises:
        InvalidArgument: The stack cannot be read, or keeps state.
    """

    def __init__(self, stack: str = "block(4)", *, least: int = 4096) -> None:
        super().__init__(self._pack, lambda packed: packed.restore())
        self._lossy = _native.Store(stack)
        self._exact = _native.Store("lossless")
        self._least = least
        self._saved: weakref.WeakValueDictionary[object, Packed] = weakref.WeakValueDictionary()
        self._operation = -1  # The number of the one that has saved the `_inputs`.
        self._inputs: list[tuple[Packed, torch.Tensor]] = []
        self.raw_bytes = self.stored_bytes = 0

    def __enter__(self) -> "compress_activations":  # type: ignore[override]
        self.raw_bytes = self.stored_bytes = 0
        super().__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._inputs.clear()
        super().__exit__(*exception)

    @property
    def held_bytes(self) -> int:
        """All that it has allocated for floats, with free and working memory."""
        return self._lossy.held_bytes() + self._exact.held_bytes()

    def _pack(self, tensor: torch.Tensor) -> Packed:
        if (operation := torch._C._autograd._get_sequence_nr()) != self._operation:
            self._operation = operation
            self._inputs.clear()
        if COMPARING.fullmatch(made_by(tensor)):
            for earlier, values in self._inputs:
                earlier.restore = keep(values)
                self.stored_bytes += values.nbytes
            self._inputs.clear()
            return Packed(keep(tensor))
        is_plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
        if not is_plain or tensor.is_nested or is_weight(tensor):
            return Packed(keep(tensor))
        # A layer's output is often saved again as the next one's input.
        storage = StorageWeakRef(tensor.untyped_storage())
        view = (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)
        key = (storage.cdata, view, tensor._version, tensor.requires_grad)
        packed = self._saved.get(key)
        if packed is None:
            packed = self._saved[key] = Packed(self._save(tensor), storage)
        self._inputs.append((packed, tensor.detach()))
        return packed

    def _save(self, tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
        self.raw_bytes += tensor.nbytes
        if tensor.numel() >= max(self._least, 1) and 0 not in tensor.stride():
            if tensor.dtype in _tensors.DTYPES:
                return self._save_floats(tensor)
            if tensor.dtype == torch.int64:
                return self._save_indices(tensor)
        self.stored_bytes += tensor.nbytes
        return keep(tensor)

    def _save_floats(self, tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
        # Among those that need no gradient are attention's logarithms of sums.
        is_exact = not tensor.requires_grad or SENSITIVE.search(made_by(tensor))
        store = self._exact if is_exact else self._lossy
        values = tensor.resolve_neg() if _tensors.is_dense(tensor) else tensor.contiguous()
        before = store.stored_bytes()
        stored = store.put(_tensors.native(values))
        self.stored_bytes += store.stored_bytes() - before
        shape, strides, dtype, device = values.shape, values.stride(), values.dtype, values.device

        def restore() -> torch.Tensor:
            output = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            store.read(stored, _tensors.native(output))
            return output

        return restore

    def _save_indices(self, tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
        lowest, highest = (int(each) for each in tensor.aminmax())
        fitting = (
            each for each in NARROW_INTEGERS if max(~lowest, highest) <= torch.iinfo(each).max
        )
        narrow = tensor.to(next(fitting, torch.int64), copy=True)
        self.stored_bytes += narrow.nbytes
        return narrow.long
