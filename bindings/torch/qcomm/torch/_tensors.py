"""PyTorch's tensors as the native module takes them."""

import torch

from qcomm import _native

DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def check(tensor: torch.Tensor) -> None:
    """Raises `InvalidArgument` unless qcomm can work on a tensor of this type and place."""
    if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
        raise _native.InvalidArgument(
            f"the tensor has {tensor.dtype} and {tensor.layout}; qcomm takes dense tensors of "
            "float32, float64, float16 or bfloat16"
        )
    if hasattr(tensor, "to_local"):
        raise _native.InvalidArgument("the tensor is a DTensor; give qcomm its to_local()")
    if tensor.is_cuda and not _native.has_gpu():
        raise _native.InvalidArgument(
            f"the tensor is on {tensor.device}, but qcomm was built with a Kokkos for CPUs; "
            "install it again with Kokkos_ROOT set to a Kokkos that has the CUDA backend"
        )
    if tensor.device.type not in ("cpu", "cuda"):
        raise _native.InvalidArgument(f"qcomm cannot work on a tensor on {tensor.device}")


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether the values fill a stretch of memory, in any order of the dimensions."""
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.permute(order).is_contiguous()


def native(tensor: torch.Tensor, rows: int = 1) -> _native.Tensor:
    """The memory of a dense tensor, once PyTorch's kernels have finished with it."""
    check(tensor)
    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).synchronize()
    return _native.Tensor(
        tensor.data_ptr(),
        DTYPES.index(tensor.dtype),
        tensor.get_device(),
        rows,
        tensor.numel() // max(rows, 1),
    )
