"""Runs a kernel on one device, through PyOpenCL."""

import os
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import _runtime
from .._errors import Error, unknown_name
from ..passes.kernels.parameters import Space
from .arguments import Grid, checked, grid_of, overwritten, shared_buffers
from .kernel import Kernel, Size
from .models import Phases

_MOST_DEVICES = 8  # COALA_MAX_ORDINALS
_opening, _building = threading.Lock(), threading.Lock()


class OpenCLDevice(NamedTuple):
    name: str
    description: str
    is_cpu: bool


class Ran(NamedTuple):
    result: Any
    bytes_to_device: int
    bytes_to_host: int


class _Entry(NamedTuple):
    """A kernel on a device."""

    kernel: Any
    local_bytes: int
    """That it declares itself."""
    lock: threading.Lock
    """It holds its arguments, so two threads cannot start it at once."""


class RefusedError(Error):
    """A device could not run a kernel. The host's arrays are as they were."""


def _pyopencl() -> Any:
    try:
        import pyopencl
    except ImportError as error:
        raise Error("kernels need PyOpenCL: pip install 'coala-alloc[pyopencl]'") from error
    return pyopencl


@contextmanager
def _signals_kept() -> Iterator[None]:
    """PoCL takes a dozen when it starts. It needs SIGFPE, for kernels that divide by zero."""
    runtime = _runtime.library()
    runtime.coala_signals_save()
    try:
        yield
    finally:
        runtime.coala_signals_restore()
        runtime.coala_signals_allow_division()


@cache
@_signals_kept()
def _found() -> tuple[int, dict[str, Any]]:
    """The process that has asked, and PyOpenCL's devices in the order of devices/opencl.c."""
    cl, found = _pyopencl(), []
    for kind in cl.device_type.GPU, cl.device_type.ACCELERATOR, cl.device_type.CPU:
        with suppress(cl.Error):  # having no platform is one
            for platform in cl.get_platforms():
                with suppress(cl.Error):
                    found += platform.get_devices(kind)
    return os.getpid(), {f"opencl:{at}": each for at, each in enumerate(found[:_MOST_DEVICES])}


def required_devices() -> list[OpenCLDevice]:
    """Raises an error that says what to install, if there are none."""
    with _opening:
        opener, found = _found()
    if opener != os.getpid():  # The driver's threads are gone, and a kernel would never end.
        raise Error('OpenCL does not survive a fork. Start processes with "spawn" or "forkserver"')
    if not found:
        raise Error(
            "there is no OpenCL device. Install your GPU's OpenCL driver, or pocl-opencl-icd to"
            " run kernels on the CPU"
        )
    cpu = _pyopencl().device_type.CPU
    return [OpenCLDevice(name, each.name, bool(each.type & cpu)) for name, each in found.items()]


def devices() -> list[OpenCLDevice]:
    try:
        return required_devices()
    except Error:
        return []


@cache
def _queue(device: str) -> Any:
    cl, found = _pyopencl(), _found()[1]
    if device not in found:
        raise Error(unknown_name("OpenCL device", device, list(found)))
    return cl.CommandQueue(cl.Context([found[device]]))


@lru_cache(maxsize=256)
def _program(queue: Any, source: str) -> Any:
    cl = _pyopencl()
    program = cl.Program(queue.context, source.removeprefix("\ufeff"))
    with _building, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        # No -cl-std: 1.2 is OpenCL's default, and when told so PoCL 6 aborts at wait_group_events.
        return program.build(["-w"], cache_dir=False)  # Drivers have their own caches.


def _checks_of_types(kernel: Kernel) -> str:
    """They do not compile if a device's macros give a parameter numbers of another width."""
    return "".join(
        f"\n\ntypedef char {each.name}_has_another_type_on_this_device[sizeof("
        f"{'*' * (each.space != Space.PRIVATE)}({each.type})0) == "
        f"{np.dtype(each.dtype).itemsize * (each.lanes + (each.lanes == 3))} ? 1 : -1];"
        for each in kernel._analysis.parameters
        if kernel._analysis.device_macro and each.dtype
    )


@lru_cache(maxsize=1024)
def _entry(queue: Any, source: str, name: str) -> _Entry:
    cl, kernel = _pyopencl(), Kernel(source, name)
    entry = cl.Kernel(_program(queue, source + _checks_of_types(kernel)), name)
    if entry.num_args != len(kernel._analysis.parameters):
        raise RefusedError(f'the kernel "{name}" has other parameters on {queue.device.name}')
    own = entry.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, queue.device)
    return _Entry(entry, own, threading.Lock())


def _launch(queue: Any, kernel: Kernel, values: list[Any], grid: Grid) -> Any:
    cl = _pyopencl()
    entry, local, lock = _entry(queue, kernel.source, kernel.name)
    local += sum(value for value in values if isinstance(value, int))
    if local > queue.device.local_mem_size:  # for which PoCL would end the process
        raise RefusedError(
            f'the kernel "{kernel.name}" needs {local} bytes of local memory, and'
            f" {queue.device.name} has {queue.device.local_mem_size}"
        )
    with lock:
        for position, value in enumerate(values):
            entry.set_arg(position, cl.LocalMemory(value) if isinstance(value, int) else value)
        return cl.enqueue_nd_range_kernel(queue, entry, *grid)


@contextmanager
def _drained_on_failure(queue: Any) -> Iterator[None]:
    """Or after Ctrl-C a kernel could go on writing an array that has been freed."""
    try:
        yield
    except BaseException:
        with suppress(_pyopencl().Error):
            queue.finish()
        raise


def run_timed(
    kernel: Kernel, device: str, arguments: Sequence[Any], grid: Grid, copies: dict[int, Any]
) -> tuple[Ran, Phases]:
    values = checked(kernel, arguments, grid)
    unneeded = overwritten(kernel, arguments, grid)
    groups = shared_buffers(kernel, values)
    written = [group for group in groups if kernel._writes.intersection(group)]
    results = tuple(arguments[min(kernel._writes.intersection(group))] for group in written)
    result = results if len(results) > 1 else next(iter(results), None)
    required_devices()
    if 0 in grid.size:
        return Ran(result, 0, 0), Phases(0, 0, 0)
    from . import buffers  # which imports PyOpenCL

    cl, uploaded, is_intact, in_place = _pyopencl(), 0, True, []
    try:
        with _opening:
            queue = _queue(device)
        _entry(queue, kernel.source, kernel.name)
        start = time.perf_counter()
        for group in groups:
            array = values[group[0]]
            buffer = next((copies[position] for position in group if position in copies), None)
            if buffer is None and buffers.can_use_in_place(queue, kernel, array, group in written):
                buffer = buffers.around(queue, array, is_written=group in written)
                in_place.append(group)
            elif buffer is None:
                buffer = buffers.allocate(queue, array.nbytes)
                # What is only written goes up too, if the kernel may leave a part of it alone.
                if not unneeded.issuperset(group):
                    buffers.upload(queue, buffer, array)
                    uploaded += array.nbytes
            for position in group:
                values[position] = copies[position] = buffer
                # One that is written differs from the host's until it is downloaded.
                if group in written or group in in_place:
                    del copies[position]
        launched = time.perf_counter()
        with _drained_on_failure(queue):
            event = _launch(queue, kernel, values, grid)
            is_intact = not any(group in in_place for group in written)
            event.wait()
        finished, is_intact, downloaded = time.perf_counter(), False, 0
        for group, array in zip(written, results, strict=True):
            buffers.download(queue, values[group[0]], array)
            if group not in in_place:
                copies.update(dict.fromkeys(group, values[group[0]]))
                downloaded += array.nbytes
    except cl.Error as error:
        failure = RefusedError if is_intact else Error
        raise failure(f'the kernel "{kernel.name}" failed on {device}: {error}') from error
    phases = Phases(launched - start, finished - launched, time.perf_counter() - finished)
    return Ran(result, uploaded, downloaded), phases


def run(
    kernel: Kernel,
    device: str,
    arguments: Sequence[Any],
    *,
    size: Size,
    local_size: Size | None = None,
    copies: dict[int, Any],
) -> Ran:
    """`copies` has, by position, buffers on this device that hold the arrays' present contents.

    The kernel writes them in place. On return, even by an error, it has all that are current,
    but for those that lie in the arrays' own memory.
    """
    return run_timed(kernel, device, arguments, grid_of(kernel, size, local_size), copies)[0]
