"""The OpenCL buffers of a kernel's arrays."""

from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import tools

from .kernel import Kernel

_MOST_POOLED = 256 << 20  # bytes on a device, in use or kept


@cache
def _pool(queue: Any) -> Any:
    return tools.MemoryPool(tools.ImmediateAllocator(queue))


def allocate(queue: Any, size: int) -> Any:
    """Allocating and freeing a small one takes a GPU's driver longer than a kernel on it."""
    pool, size = _pool(queue), max(size, 1)
    rounded = pool.alloc_size(pool.bin_number(size))
    if pool.managed_bytes + rounded > _MOST_POOLED:
        pool.free_held()
    if pool.managed_bytes + rounded > _MOST_POOLED:
        return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
    return pool.allocate(size)


def _bytes_of(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A view if the array is contiguous, and otherwise a copy."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def upload(queue: Any, buffer: Any, array: np.ndarray[Any, Any]) -> None:
    if array.nbytes:
        cl.enqueue_copy(queue, buffer, _bytes_of(array))


def download(queue: Any, buffer: Any, array: np.ndarray[Any, Any]) -> None:
    if array.nbytes:
        whole = array if array.flags.c_contiguous else np.empty(array.shape, array.dtype)
        cl.enqueue_copy(queue, _bytes_of(whole), buffer)
        if whole is not array:
            array[...] = whole


def can_use_in_place(
    queue: Any, kernel: Kernel, array: np.ndarray[Any, Any], is_written: bool
) -> bool:
    """Memory that numpy has not allocated may be an input too, at another address."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if is_written and not owner.flags.owndata:
        return False
    is_cpu = queue.device.type & cl.device_type.CPU
    is_aligned = array.ctypes.data % kernel._analysis.alignment == 0
    return bool(is_cpu and is_aligned and array.flags.c_contiguous and array.nbytes)


def around(queue: Any, array: np.ndarray[Any, Any], *, is_written: bool) -> Any:
    """Downloading it copies nothing, unless the driver has made a copy after all."""
    access = cl.mem_flags.READ_WRITE if is_written else cl.mem_flags.READ_ONLY
    return cl.Buffer(queue.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=_bytes_of(array))
