"""numpy.fft and scipy.fft on FFTW, against the same calls without COALA."""

import resource
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
from hypothesis import given, settings
from hypothesis import strategies as st
from running import calls, in_new_process, python, script
from running import coala as command
from running import run as run_program

import coala

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
SEVERAL = ["fftn", "ifftn", "rfftn", "irfftn", "fft2", "ifft2", "rfft2", "irfft2"]
generator = np.random.default_rng(6)


def random(shape, dtype=complex):
    values = generator.normal(0, 9, shape) + 9j * generator.normal(size=shape)
    return (values if np.dtype(dtype).kind == "c" else abs(values)).astype(dtype)


def assert_close(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert np.linalg.norm(got - wanted) <= 20 * np.finfo(got.dtype).eps * np.linalg.norm(wanted)


def outcome(function, *arguments, **options):
    """The result or the exception, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(*arguments, **options)
        except Exception as error:
            result = type(error), str(error)
    return result, {(each.category, str(each.message)) for each in caught}


@st.composite
def arrays(draw):
    """In any order of axes, with gaps, reversed or broadcast."""
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 4, 7, 10, 16, 23]), min_size=1, max_size=4))
    dtype = draw(st.sampled_from(["D", "D", "d", "d", "F", "f", "i", "B", "?", ">c16", "e", "G"]))
    steps = [draw(st.sampled_from([1, 1, 1, 1, 2, -1])) for _ in shape]
    margins = [draw(st.sampled_from([0, 0, 0, 1])) for _ in shape]
    whole = random([abs(s) * n + m for s, n, m in zip(steps, shape, margins, strict=True)], dtype)
    array = whole[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]
    if draw(st.integers(0, 9)) == 9:
        array = np.broadcast_to(array[:1], array.shape)
    return array.transpose(draw(st.permutations(range(len(shape)))))


@st.composite
def transforms(draw, names):
    array, name = draw(arrays()), draw(st.sampled_from(names))
    axes = st.sampled_from([*range(-array.ndim, array.ndim)] * 8 + [array.ndim])
    lengths = st.sampled_from([*range(1, 26), 0, -1])
    options = {"norm": draw(st.sampled_from([None, "backward", "ortho", "forward"] * 6 + ["no"]))}
    if name in ONE_AXIS:
        return name, array, options | {"axis": draw(axes), "n": draw(st.none() | lengths)}
    chosen = draw(st.lists(axes, max_size=4, unique=True))
    if chosen or draw(st.integers(0, 9)) == 9:
        options["axes"] = chosen
    if draw(st.booleans()):
        options["s"] = [draw(lengths) for _ in chosen or "a"]
    return name, array, options


@pytest.mark.parametrize(
    ("module", "more"), [(np.fft, []), (scipy.fft, ["hfftn", "ihfftn"])], ids=["numpy", "scipy"]
)
def test_any_call_gives_what_it_did(module, more):
    runs = []

    @settings(max_examples=300)
    @given(transforms(ONE_AXIS + SEVERAL + more), st.booleans())
    def compare(transform, has_output):
        name, array, options = transform
        function, before = getattr(module, name), array.copy()
        wanted, warned = outcome(function, array, **options)
        if has_output and module is np.fft and isinstance(wanted, np.ndarray):
            wanted, warned = outcome(function, array, **options, out=np.zeros_like(wanted))
            options["out"] = np.zeros_like(outcome(function, array, **options)[0])
        with coala.use("prefer:fftw-serial") as run:
            got, also_warned = outcome(function, array, **options)
        assert also_warned == warned
        np.testing.assert_array_equal(array, before)
        if isinstance(wanted, tuple):
            assert got == wanted
        elif wanted is not array:
            assert_close(got, wanted)
            runs.append(run)

    compare()
    taken = [calls(run.report().rows, library="fftw-serial") > 0 for run in runs[::8]]
    assert sum(taken) > 0.5 * len(taken) > 10


@pytest.mark.at_both_ends
@pytest.mark.parametrize("module", [np.fft, scipy.fft], ids=["numpy", "scipy"])
@pytest.mark.parametrize("library", ["fftw", "fftw-serial"])
def test_several_axes_are_one_task_at_the_callers_line(module, library):
    cases = [("fftn", "zfft", "D"), ("ifft2", "cfft", "F"), ("rfftn", "drfft", "d")]
    cases += [("irfftn", "dirfft", "D"), ("rfft2", "srfft", "f"), ("irfft2", "sirfft", "F")]
    for name, operation, dtype in cases:
        array = random((31, 40, 54), dtype)
        before, wanted = array.copy(), getattr(module, name)(array, norm="ortho")
        with np.errstate(all="raise"), coala.use(f"prefer:{library}") as run:
            got, line = getattr(module, name)(array, norm="ortho"), sys._getframe().f_lineno
        assert_close(got, wanted)
        assert (array == before).all()
        (row,) = run.report().rows
        assert (row["operation"], row["library"], row["calls"]) == (operation, library, 1)
        assert row["site"] == f"{__file__}:{line}"


@settings(max_examples=80)
@given(
    shape=st.lists(st.sampled_from([3, 16, 17, 32, 45]), min_size=2, max_size=3),
    name=st.sampled_from(["fftn", "ifftn", "rfftn", "irfftn"]),
    is_single=st.booleans(),
    is_in_place=st.booleans(),
    data=st.data(),
)
def test_lines_that_lie_far_apart(shape, name, is_single, is_in_place, data):
    """They are gathered, some at a time, and the last time there are fewer."""
    axes = data.draw(st.lists(st.sampled_from(range(len(shape))), min_size=1, unique=True))
    whole = random((*shape[:-1], shape[-1] + 2), ("df" if name == "rfftn" else "DF")[is_single])
    array, before, function = whole[..., :-2], whole.copy(), getattr(np.fft, name)
    wanted = function(array, axes=axes)
    out = array if is_in_place and "r" not in name else None
    with coala.use("prefer:fftw") as run:
        got = function(array, axes=axes, out=out)
    assert_close(got, wanted)
    assert calls(run.report().rows, library="fftw") == calls(run.report().rows) > 0
    kept = slice(0 if out is None else -2, None)
    np.testing.assert_array_equal(whole[..., kept], before[..., kept])


def test_a_task_that_stays_is_counted_once_and_has_numpys_own_bits():
    array = random((20, 30, 8))
    wanted = np.fft.fftn(array)
    with coala.use("host") as run:
        assert (np.fft.fftn(array) == wanted).all()
    assert [(row["library"], row["calls"]) for row in run.report().rows] == [("numpy", 1)]


def test_what_no_other_library_can_do_has_its_reason():
    array = random((4, 5, 6, 7))
    wanted = np.fft.fftn(array)
    with coala.use("prefer:fftw") as run:
        assert_close(np.fft.fftn(array), wanted)
        assert_close(scipy.fft.fftn(array), wanted)
        assert np.fft.fft(array.astype(np.clongdouble)).dtype == np.clongdouble
    rows = run.report().rows
    assert calls(rows, library="fftw") == 4  # numpy's, axis by axis
    assert calls(rows, library="scipy", reason="more than three dimensions") == 1
    assert calls(rows, library="numpy", reason="only single and double precision") == 1


@pytest.mark.at_both_ends
def test_in_place_and_overlapping_outputs():
    array = random(1001)
    wanted = np.fft.fft(array[:1000])
    with coala.use("prefer:fftw") as run:
        same, shifted, scipys = array[:1000].copy(), array.copy(), array[:1000].copy()
        assert np.fft.fft(same, out=same) is same
        np.fft.fft(shifted[:1000], out=shifted[1:])
        assert np.shares_memory(scipy.fft.fft(scipys, overwrite_x=True), scipys)
    for got in (same, shifted[1:], scipys):
        assert_close(got, wanted)
    assert calls(run.report().rows, library="fftw") == 3


@st.composite
def strides(draw, shape, dtype):
    """Mostly in C's order, with gaps and padding."""
    order = draw(st.just(range(len(shape))[::-1]) | st.permutations(range(len(shape))))
    steps, step = [0] * len(shape), draw(st.sampled_from([1, 1, 2]))
    for axis in order:
        steps[axis] = step * np.dtype(dtype).itemsize
        step = step * shape[axis] + draw(st.sampled_from([0, 0, 1, 2]))
    return steps


@settings(max_examples=150)
@given(
    shape=st.lists(st.sampled_from([4, 8, 17, 20]), min_size=1, max_size=3),
    name=st.sampled_from(["fftn", "rfftn", "irfftn"]),
    letter=st.sampled_from("fd"),
    offset=st.sampled_from([0, 0, 8, 1 << 19]),
    data=st.data(),
)
def test_any_layouts_in_one_buffer(shape, name, letter, offset, data):
    """The input and the output start together, overlap, or lie apart. All else is kept."""
    axes = data.draw(st.lists(st.sampled_from(range(len(shape))), min_size=1, unique=True))
    half = [n // 2 + 1 if axis == axes[-1] else n for axis, n in enumerate(shape)]
    sides = {"rfftn": [(shape, letter), (half, letter.upper())]}
    sides |= {"irfftn": sides["rfftn"][::-1], "fftn": [(shape, letter.upper())] * 2}
    layouts = [(*side, data.draw(strides(*side))) for side in sides[name]]
    numbers = generator.random((1 << 20) // np.dtype(letter).itemsize, letter)

    def views(buffer):
        return [
            np.ndarray(extents, dtype, buffer, start, steps)
            for (extents, dtype, steps), start in zip(layouts, (0, offset), strict=True)
        ]

    options = {"s": [shape[axis] for axis in axes], "axes": axes}
    (array, out), expected = views(numbers), numbers.copy()
    wanted = getattr(np.fft, name)(array, **options)
    with coala.use("prefer:fftw-serial") as run:
        getattr(np.fft, name)(array, out=out, **options)
    assert calls(run.report().rows, library="fftw-serial") > 0
    assert_close(out, wanted)
    views(expected)[1][...] = out
    assert np.array_equal(numbers, expected)


def test_short_interleaved_lines_into_rows_that_are_not_aligned():
    array, out = random((8, 512), "F").T, np.zeros((512, 9), "F")[:, :8]
    with coala.use("prefer:fftw") as run:
        np.fft.fft(array, out=out)
    assert calls(run.report().rows, library="fftw") == 1
    assert_close(out, np.fft.fft(array))


@pytest.mark.at_both_ends
@pytest.mark.parametrize("name", ["fftn", "rfftn", "irfftn"])
def test_a_warning_comes_once(name):
    with coala.use("prefer:fftw"), pytest.warns(DeprecationWarning) as caught:
        getattr(np.fft, name)(random((8, 8), float), s=(None, 6), axes=(0, 1))
    assert len(caught) == 1


def transform_under_a_late_limit():
    signal = np.ones(1 << 23)
    with coala.use("prefer:fftw"):
        np.fft.fft(signal[:8])
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 330 * 2**20, resource.RLIM_INFINITY))
    with coala.use("prefer:fftw") as run:
        assert np.fft.fft(signal[:8])[0] == 8
        assert np.fft.fft(signal.reshape(-1, 1024))[0, 0] == 1024
    assert calls(run.report().rows, library="numpy", reason="ulimit") == 2


def test_a_limit_that_is_set_later_is_seen_and_leaves_room_for_numpy():
    """The result takes 128 MiB, and so does numpy's conversion of the input."""
    in_new_process(transform_under_a_late_limit)


def test_fftconvolve_gains_too():
    import scipy.signal  # here, or each new process would spend a second on it

    image, kernel = random((200, 300), float), random((17, 21), float)
    wanted = scipy.signal.fftconvolve(image, kernel)
    with coala.use("prefer:fftw") as run:
        assert_close(scipy.signal.fftconvolve(image, kernel), wanted)
    rows = run.report().rows
    assert [calls(rows, library="fftw", operation=name) for name in ("drfft", "dirfft")] == [2, 1]


def test_many_threads_share_plans_while_others_are_evicted():
    def work(seed):
        for turn in range(60):
            length = 20_000 if turn % 3 else 100 + 60 * seed + turn
            array = np.random.default_rng([seed, turn]).normal(size=length)
            assert_close(np.fft.irfft(np.fft.rfft(array), length), array)

    with coala.use("prefer:fftw") as run, ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert calls(run.report().rows, library="fftw") == 6 * 60 * 2


def test_functions_are_caught_whenever_they_were_imported_and_let_go_again():
    source = """
        import coala, numpy as np
        from numpy.fft import fft, rfftn

        def codes():
            return np.fft._pocketfft._raw_fft.__code__, rfftn.__wrapped__.__code__

        before = codes()
        coala.install("prefer:fftw")
        from scipy.fft import ifft

        def transform():
            fft(np.ones(64)), rfftn(np.ones((8, 8))), ifft(np.ones(64))

        transform()
        coala.uninstall()
        transform()
        assert codes() == before
    """
    ran = python(source, traced=True)
    assert (ran.calls(), ran.calls(library="fftw"), ran.err) == (3, 3, "")


@pytest.mark.at_both_ends
def test_the_launcher_takes_a_scripts_transforms_and_its_forked_childs():
    path = script("""
        import os
        import numpy as np

        signal = np.random.default_rng(0).normal(size=1 << 16)
        spectrum = np.fft.rfft(signal)
        if not os.fork():
            os._exit(not np.allclose(np.fft.irfft(np.fft.rfft(signal)), signal))
        assert os.wait()[1] == 0
    """)
    assert command("run", "--policy", "prefer:fftw", path, traced=True).calls(library="fftw") == 3


def test_a_programs_own_fftw_is_left_as_it_was():
    source = """
        import ctypes, coala, numpy as np

        own = ctypes.CDLL("libfftw3.so.3", ctypes.RTLD_GLOBAL)
        own.fftw_export_wisdom_to_string.restype = ctypes.c_char_p
        wisdom = own.fftw_export_wisdom_to_string()
        signal = np.random.default_rng(0).normal(size=1 << 16)
        wanted = np.fft.rfft(signal)
        coala.install("prefer:fftw")
        for _ in range(2):
            assert np.allclose(np.fft.rfft(signal), wanted)
            assert own.fftw_export_wisdom_to_string() == wisdom
            own.fftw_cleanup()
    """
    assert python(source, traced=True).calls(library="fftw") == 2


def test_threadpoolctls_limit_holds():
    source = """
        import coala, glob, numpy as np, threadpoolctl

        def helpers():
            np.fft.fft(np.ones(1 << 17, complex))
            names = [open(each).read() for each in glob.glob("/proc/self/task/*/comm")]
            print(names.count("coala-loop\\n"))

        coala.install("prefer:fftw")
        with threadpoolctl.threadpool_limits(1):
            helpers()
        helpers()
    """
    assert python(source, OPENBLAS_NUM_THREADS=2).out.split() == ["0", "1"]


@pytest.mark.parametrize(
    ("option", "reason"), [("-v 8000000", "on memory"), ("-f 512", "on files")]
)
def test_under_a_ulimit_that_could_end_the_program_fftw_declines(option, reason):
    path = script("import coala, numpy; coala.install('prefer:fftw'); numpy.fft.fft([1, 2, 3])")
    ran = run_program(
        "bash", "-c", f'ulimit {option}; exec "$@"', "-", sys.executable, path, traced=True
    )
    assert ran.calls(library="numpy", reason=f"ulimit {reason}") == 1
