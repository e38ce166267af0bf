"""cuBLAS and cuSOLVER, computed by the host's BLAS and LAPACK, on the memory of cuda_driver.c."""

import ctypes
import re
from ctypes import c_void_p
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np
from blas_calls import DTYPES
from headers import CURRENT
from imitated_blas import COLUMN_MAJOR, LETTERS, blas_functions, compute
from imitation import Imitation, at, make
from sources import rows_of

# Of those functions that LAPACKE has too: the names in cuSOLVER's header, in LAPACKE's order.
_AS_IN_LAPACKE = {
    "getrf": "m n a lda devipiv",
    "getrs": "trans n nrhs a lda devipiv b ldb",
    "potrf": "uplo n a lda",
    "potrs": "uplo n nrhs a lda b ldb",
    "geqrf": "m n a lda tau",
    "orgqr ungqr": "m n k a lda tau",
    "ormqr unmqr": "side trans m n k a lda tau c ldc",
    "syevd heevd": "jobz uplo n a lda w",
    "gesvd": "jobu jobvt m n a lda s u ldu vt ldvt rwork",
}
_TYPES = {"CUDA_R_32F": "s", "CUDA_R_64F": "d", "CUDA_C_32F": "c", "CUDA_C_64F": "z"}
_ON_HOST = re.compile(r"handle|params|stream|alpha|beta|hostptr|lwork|h_|\w+onhost|workspacein")
_WORKSPACE = {"lwork": 77, "workspaceinbytesondevice": 555, "workspaceinbytesonhost": 333}

_numbers = count(1000)
_handles = {}  # each one's settings
_asked = {}  # the arguments of the latest call of a _bufferSize


def make_driver(*flags):
    source = Path(__file__).with_name("cuda_driver.c").read_text()
    symbols = (symbol for symbol, _ in rows_of("runtime/devices/cuda.c"))
    idle = (x for x in symbols if f" {x.removesuffix('_v2')}(" not in source)
    return make("libcuda.so.1", source, *(f"-Wl,--defsym={x}=succeed" for x in idle), *flags)


@cache
def _driver():
    return ctypes.CDLL(make_driver())


def _room_at(address):
    return _driver().room_at(c_void_p(address))


def _checked(function, library, given):
    """Does what the real functions share: they need a handle, and each array on its own side."""
    settings = _handles[given.handle] if "handle" in given else None
    assert not settings or (settings["library"], bool(settings["stream"])) == (library, True)
    assert "params" not in given or _handles[given.params]["library"] == "params"
    has_device_scalars = settings and settings["mode"] == "CUBLAS_POINTER_MODE_DEVICE"
    for name in filter(given.get, given.pointers):
        is_scalar = name in ("alpha", "beta", "result")
        is_on_device = has_device_scalars if is_scalar else not _ON_HOST.match(name)
        assert bool(_room_at(given[name])) == is_on_device, name
    function(given)


def _create(library, given):
    (address,) = given.values()
    at(address, np.intp)[0] = handle = next(_numbers)
    _handles[handle] = {"library": library, "stream": 0, "mode": None}


def _destroy(library, given):
    assert _handles.pop(given.handle)["library"] == library


def handles_without_a_stream():
    return [x for x in _handles.values() if x["library"] != "params" and not x["stream"]]


def _set(setting, given):
    handle, value = given.values()
    _handles[handle][setting] = value


def _matrix(letter, address, rows, columns, leading):
    assert leading >= rows
    elements = at(address, DTYPES[letter], (columns - 1) * leading + rows)
    assert _room_at(address) >= elements.nbytes
    steps = elements.itemsize, leading * elements.itemsize
    return np.lib.stride_tricks.as_strided(elements, (rows, columns), steps)


def _lapacke(letter, stem, *arguments):
    function = ctypes.CDLL("liblapacke.so.3")[f"LAPACKE_{letter}{stem}"]
    words = (ord(LETTERS.get(x, x)) if isinstance(x, str) else x for x in arguments)
    return function(COLUMN_MAJOR, *map(c_void_p, words))


def _blas(operation, given):
    if operation.family == "trmm":
        assert (given.c, given.ldc) == (given.b, given.ldb)
    compute(operation, given)


def _geam(letter, given):
    total = 0
    for name, scalar in ("a", "alpha"), ("b", "beta"):
        form, factor = LETTERS[given[f"trans{name}"]], at(given[scalar], DTYPES[letter])[0]
        shape = (given.m, given.n) if form == "N" else (given.n, given.m)
        term = _matrix(letter, given[name], *shape, given[f"ld{name}"])
        total += factor * {"N": term, "T": term.T, "C": term.T.conj()}[form] if factor else 0
    _matrix(letter, given.c, given.m, given.n, given.ldc)[...] = total


def _dgmm(letter, given):
    assert given.mode == "CUBLAS_SIDE_LEFT"
    a, c = (_matrix(letter, given[x], given.m, given.n, given[f"ld{x}"]) for x in "ac")
    c[...] = _matrix(letter, given.x, 1, given.m, given.incx).T * a


def _asum(letter, given):
    x = _matrix(letter, given.x, 1, given.n, given.incx)
    at(given.result, x.real.dtype)[0] = abs(x.real).sum() + abs(x.imag).sum()


def _copy(to, source, given):
    assert given.stream
    assert given.incx == given.incy == 1
    assert _room_at(given.deviceptr) >= given.n * given.elemsize
    ctypes.memmove(given[to], given[source], given.n * given.elemsize)


def _as_in_lapacke(letter, stem, names, given):
    if "workspace" in given or "work" in given:
        size = np.dtype(DTYPES[letter]).itemsize
        _check_workspace(given, given.get("work") or given.workspace, _WORKSPACE["lwork"] * size)
    info = _lapacke(letter, stem, *(given[name] for name in names.split()))
    if "handle" in given and _handles[given.handle]["library"] == "cusolver":
        at(given.get("info") or given.devinfo, np.int32)[0] = info


def _buffer_size(given):
    _asked.clear()
    for name, value in given.items():
        if name in _WORKSPACE:
            at(value, np.int32 if name == "lwork" else np.intp)[0] = value = _WORKSPACE[name]
        _asked[name] = value


def _check_workspace(given, address, size):
    assert _room_at(address) >= size
    shared = _asked.keys() & given.keys()
    assert {name: given[name] for name in shared} == {name: _asked[name] for name in shared}


def _generic_letter(given):
    """The precision of a function that is told its types."""
    _check_workspace(given, given.bufferondevice, given.workspaceinbytesondevice)
    assert given.bufferonhost
    letter = _TYPES[given.computetype]
    for name in (each for each in given if each.startswith("datatype")):
        real = {"c": "s", "z": "d"}.get(letter, letter)
        assert _TYPES[given[name]] == (real if name == "datatypes" else letter), name
    return letter


def _gesvdp(given):
    letter, m, n = _generic_letter(given), given.m, given.n
    assert LETTERS[given.jobz] == "V"
    vt = np.empty((n, n), DTYPES[letter], "F")
    parts = given.a, given.lda, given.s, given.u, given.ldu, vt.ctypes.data, n
    at(given.d_info, np.int32)[0] = _lapacke(letter, "gesdd", "AS"[given.econ], m, n, *parts)
    _matrix(letter, given.v, n, n, given.ldv)[...] = vt.T.conj()
    at(given.h_err_sigma, float)[0] = 0


def _geev(given):
    letter, n = _generic_letter(given), given.n
    size = np.dtype(DTYPES[letter]).itemsize
    values = [given.w, given.w + n * size][: 1 + (letter in "sd")]
    parts = given.a, given.lda, *values, given.vl, given.ldvl, given.vr, given.ldvr
    at(given.info, np.int32)[0] = _lapacke(letter, "geev", given.jobvl, given.jobvr, n, *parts)


def _cublas():
    functions = blas_functions(_blas, "cublas", "_v2")
    functions["cublasSetVectorAsync"] = partial(_copy, "deviceptr", "hostptr")
    functions["cublasGetVectorAsync"] = partial(_copy, "hostptr", "deviceptr")
    for letter, of_sum in zip("sdcz", ["S", "D", "Sc", "Dz"], strict=True):
        stem = f"cublas{letter.upper()}"
        functions |= {
            f"{stem}geam": partial(_geam, letter),
            f"{stem}dgmm": partial(_dgmm, letter),
            f"{stem}trttp": partial(_as_in_lapacke, letter, "trttp", "uplo n a lda ap"),
            f"{stem}tpttr": partial(_as_in_lapacke, letter, "tpttr", "uplo n ap a lda"),
            f"cublas{of_sum}asum_v2": partial(_asum, letter),
        }
    return {symbol: partial(_checked, each, "cublas") for symbol, each in functions.items()} | {
        "cublasCreate_v2": partial(_create, "cublas"),
        "cublasDestroy_v2": partial(_destroy, "cublas"),
        "cublasSetStream_v2": partial(_set, "stream"),
        "cublasSetPointerMode_v2": partial(_set, "mode"),
    }


def _cusolver():
    functions = {"cusolverDnXgesvdp": _gesvdp, "cusolverDnXgeev": _geev}
    for stems, names in _AS_IN_LAPACKE.items():
        for letter in "sdcz":
            stem = stems.split()[-(letter in "cz")]
            functions[f"cusolverDn{letter.upper()}{stem}"] = partial(
                _as_in_lapacke, letter, stem, names
            )
    sizes = CURRENT.prototypes.keys() & {f"{symbol}_bufferSize" for symbol in functions}
    functions |= dict.fromkeys(sizes, _buffer_size)
    return {symbol: partial(_checked, each, "cusolver") for symbol, each in functions.items()} | {
        "cusolverDnCreate": partial(_create, "cusolver"),
        "cusolverDnCreateParams": partial(_create, "params"),
        "cusolverDnDestroy": partial(_destroy, "cusolver"),
        "cusolverDnSetStream": partial(_set, "stream"),
    }


def imitate_cuda():
    _driver()
    cublas = Imitation("libcublas.so.13", _cublas())
    linked = "-Wl,--no-as-needed", "./libcublas.so.13"
    return [cublas, Imitation("libcusolver.so.12", _cusolver(), *linked)]
