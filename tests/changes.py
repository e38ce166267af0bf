"""A seeded state machine: matrices become resident, and the host changes them in every way."""

import ctypes
import mmap
import os
import random
import struct
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
from running import DEVICES, calls, total
from scipy.linalg.blas import dger

import coala

ROWS, COLUMNS = 330, 410  # over a megabyte, so the pool takes it, and no whole number of pages
BYTES = ROWS * COLUMNS * 8
USES = 20  # enough to repay a write, so that COALA goes on watching

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.mmap.restype = ctypes.c_void_p


@cache
def can_track():
    """Asks the kernel itself for userfaultfd's asynchronous write-protection."""
    number = {"x86_64": 323, "aarch64": 282}[os.uname().machine]
    descriptor = libc.syscall(number, os.O_CLOEXEC | 1)
    request = ctypes.create_string_buffer(struct.pack("3Q", 0xAA, 1 << 15, 0))
    return descriptor >= 0 and libc.ioctl(descriptor, ctypes.c_ulong(0xC018AA3F), request) == 0


def at(address):
    return np.frombuffer((ctypes.c_char * BYTES).from_address(address)).reshape(ROWS, COLUMNS)


def map_at(address):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | (0x10 if address else 0)  # MAP_FIXED
    sizes = ctypes.c_void_p(address), ctypes.c_size_t(BYTES)
    return libc.mmap(*sizes, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0))


class Machine:
    """Most changes are of one element, which no sampling would see."""

    def __init__(self, library, seed):
        self.library, self.random = library, random.Random(seed)
        self.generator = np.random.default_rng(seed)
        self.is_tracked = can_track()
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.file.truncate(BYTES)
        self.matrices = {
            "pool": np.empty((ROWS, COLUMNS)),
            "malloc": at(libc.malloc(BYTES)),
            "mapping": at(map_at(None)),
            "shared": np.frombuffer(mmap.mmap(-1, BYTES)).reshape(ROWS, COLUMNS),
            "file": np.memmap(self.file, float, "c", shape=(ROWS, COLUMNS)),
        }
        for kind in self.matrices.keys() - {"file"}:
            self.matrices[kind][...] = self.integers(ROWS, COLUMNS)

    def integers(self, *shape):
        return self.generator.integers(1, 9, shape).astype(float)

    def multiply(self, a):
        """Checks one product, and says whether the matrix was sent."""
        width = self.random.choice([1, 1, 3])
        x = self.integers(a.shape[1], width)
        with coala.use(f"prefer:{self.library}") as run:
            y = a @ x
        assert np.array_equal(y, np.einsum("ik,kj", a, x))
        rows = run.report().rows
        assert calls(rows, device=DEVICES[self.library]) == 1, rows
        return total(rows, "bytes_to_device") >= a.nbytes

    def settle(self, kind):
        stays = self.is_tracked and kind not in ("shared", "file")
        kept = 0
        for _ in range(100 if stays else 3):
            if (kept := 0 if self.multiply(self.matrices[kind]) else kept + 1) == USES:
                break
        assert kept == (USES if stays else 0), kind

    def cell(self, kind):
        """One element, often in the pages at the ends, and another value for it."""
        last = ROWS * COLUMNS - 1
        index = self.random.choice([1, last, *self.random.choices(range(last), k=4)])
        cell = self.matrices[kind].reshape(-1)[index : index + 1]
        return cell, cell + 1

    def store(self, kind):
        cell, value = self.cell(kind)
        ctypes.c_double.from_address(cell.ctypes.data).value = value[0]

    def view(self, kind):
        self.matrices[kind].T[self.random.randrange(COLUMNS), 5:7] += 1

    def thread(self, kind):
        thread = threading.Thread(target=self.store, args=[kind])
        thread.start()
        thread.join()

    def read(self, kind):
        (cell, value), (source, sink) = self.cell(kind), os.pipe()
        os.write(sink, value)
        assert os.readv(source, [cell]) == 8
        os.close(source), os.close(sink)

    def debugger(self, kind):
        cell, value = self.cell(kind)
        with Path("/proc/self/mem").open("r+b", buffering=0) as memory:
            assert os.pwrite(memory.fileno(), value, cell.ctypes.data) == 8

    def fork(self, kind):
        """The child's store reaches a shared mapping, and the parent's has to be seen after it."""
        if (child := os.fork()) == 0:
            self.store(kind)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        if kind != "shared":
            self.multiply(self.matrices[kind])
            self.store(kind)

    def write_file(self, _kind):
        os.pwrite(self.file.fileno(), self.integers(ROWS, COLUMNS), 0)

    def drop_page(self, kind):
        page = (self.matrices[kind].ctypes.data + self.random.randrange(4096, BYTES - 4096)) & -4096
        assert libc.madvise(ctypes.c_void_p(page), ctypes.c_size_t(4096), mmap.MADV_DONTNEED) == 0

    def reuse_address(self, kind):
        """The new matrix differs from the old in one element."""
        values, address = self.matrices[kind].tobytes(), self.matrices[kind].ctypes.data
        del self.matrices[kind]
        if kind == "pool":
            self.matrices[kind] = np.empty((ROWS, COLUMNS))
        elif kind == "malloc":
            libc.free(ctypes.c_void_p(address))
            self.matrices[kind] = at(libc.malloc(BYTES))
        else:
            self.matrices[kind] = at(map_at(address))
        assert kind == "malloc" or self.matrices[kind].ctypes.data == address
        ctypes.memmove(self.matrices[kind].ctypes.data, values, BYTES)
        self.store(kind)

    def product_into(self, kind, policy):
        row = self.random.randrange(ROWS - 100)
        part = self.matrices[kind][row : row + self.random.choice([2, 100])]
        part = self.random.choice([part, self.matrices[kind]])
        with coala.use(policy) as run:
            np.matmul(self.integers(len(part), 4), self.integers(4, COLUMNS), out=part)
        assert (
            calls(run.report().rows, device="host" if policy == "host" else DEVICES[self.library])
            == 1
        )

    def host_output(self, kind):
        self.product_into(kind, "host")

    def device_output(self, kind):
        """From the pool's second use on, the device writes straight into the matrix."""
        for _ in range(2):
            self.product_into(kind, f"prefer:{self.library}")

    def unhooked_routine(self, kind):
        x, y = np.eye(COLUMNS)[self.random.randrange(COLUMNS)], np.eye(ROWS)[7]
        dger(1, x, y, a=self.matrices[kind].T, overwrite_a=True)

    def overlapping_view(self, kind):
        """Which is watched in its place, and must not hide a store from the whole."""
        self.store(kind)
        part = self.matrices[kind][self.random.randrange(3) : -1, : self.random.choice([300, None])]
        for _ in range(USES):
            self.multiply(part)
        self.store(kind)
        self.multiply(part)

    def cupy_download(self, kind):
        """Into registered memory, so that no processor makes the store."""
        import cupy

        self.is_tracked = False
        a = self.matrices[kind]
        on_gpu = cupy.asarray(a)
        on_gpu[self.random.randrange(ROWS), 3] += 1
        cupy.cuda.runtime.hostRegister(a.ctypes.data, BYTES, 0)
        on_gpu.get(out=a)
        cupy.cuda.runtime.hostUnregister(a.ctypes.data)

    def step(self, change, kind):
        self.settle(kind)
        change(self, kind)
        self.multiply(self.matrices[kind])


PRIVATE = ["pool", "malloc", "mapping"]
ANYWHERE = [Machine.store, Machine.view, Machine.thread, Machine.read, Machine.debugger]
ANYWHERE += [Machine.fork, Machine.host_output, Machine.device_output, Machine.unhooked_routine]
STEPS = [(change, kind) for change in ANYWHERE for kind in [*PRIVATE, "shared"]]
STEPS += [
    (change, kind)
    for change in (Machine.drop_page, Machine.reuse_address, Machine.overlapping_view)
    for kind in PRIVATE
]
STEPS += [(Machine.write_file, "file")]


def run_machine(library, seed, rounds):
    coala.install(f"prefer:{library}")
    machine = Machine(library, seed)
    for change, kind in machine.random.sample(STEPS * rounds, len(STEPS) * rounds):
        print(change.__name__, kind, flush=True)
        machine.step(change, kind)
    return machine


def download_with_cupy(kind):
    machine = run_machine("cublas", 0, 0)
    machine.device_output(kind)
    for _ in range(3):
        machine.step(Machine.cupy_download, kind)
