"""numpy.linalg and scipy.linalg, unchanged, with LAPACK's tasks on another library."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from lapack_calls import LIBRARIES, adjoint, assert_near, definite, product, random
from running import calls, python
from threadpoolctl import ThreadpoolController

import coala

on_each_library = pytest.mark.parametrize("library", LIBRARIES)

POOLS = ThreadpoolController()
LAYOUTS = {
    "rows": lambda a: a,
    "columns": lambda a: a.swapaxes(-1, -2).copy().swapaxes(-1, -2),
    "padded": lambda a: np.concatenate([a, a], axis=-1)[..., : a.shape[-1]],
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[..., ::-1, :].copy()[..., ::-1, :],
}


def rebuilt_from_eigh(a, uplo):
    half = np.triu(a) if uplo == "U" else np.tril(a)
    values, vectors = np.linalg.eigh(half if a.flags.c_contiguous else a, uplo)
    return values, np.einsum("...ik,...k,...jk->...ij", vectors, values, vectors.conj())


def residual_of_eig(a):
    values, vectors = np.linalg.eig(a)
    return product(a, vectors) - vectors * values[..., None, :], np.sort(abs(values))


def rebuilt_from_svd(a, is_full):
    u, s, vt = np.linalg.svd(a, is_full)
    k = s.shape[-1]
    return s, product(u[..., :k] * s[..., None, :], vt[..., :k, :]), product(adjoint(u), u)


def rebuilt_from_qr(a, mode):
    q, r = np.linalg.qr(a, mode)
    return r, product(q, r), product(adjoint(q), q)


# Each gives what does not depend on the signs of vectors, and says how many tasks a matrix makes.
SQUARE = {
    "solve": (lambda a: np.linalg.solve(a, random(a.dtype, a.shape[-1], 3)), 1),
    "solve for a vector": (lambda a: np.linalg.solve(a, random(a.dtype, 2 * a.shape[-1])[::2]), 1),
    "solve for itself": (lambda a: np.linalg.solve(a, a), 1),
    "inv": (np.linalg.inv, 1),
    "det": (lambda a: np.linalg.det(a[..., ::-1, :].copy()) / abs(np.linalg.det(a)), 2),
    "slogdet": (lambda a: np.linalg.slogdet(np.roll(a, 1, axis=-1)), 1),
    "cholesky": (np.linalg.cholesky, 1),
    "cholesky, upper": (lambda a: np.linalg.cholesky(a, upper=True), 1),
    "eigh": (lambda a: rebuilt_from_eigh(a, "L"), 1),
    "eigh, upper": (lambda a: rebuilt_from_eigh(a, "U"), 1),
    "eigvalsh": (lambda a: np.linalg.eigvalsh(np.triu(a), "U"), 1),
    "eig": (lambda a: residual_of_eig(np.roll(a, 1, axis=-1)), 1),
    "eigvals": (lambda a: np.sort(abs(np.linalg.eigvals(np.roll(a, 1, axis=-1)))), 1),
}
ANY_SHAPE = {
    "svd": (lambda a: rebuilt_from_svd(a, True), 1),
    "svd, thin": (lambda a: rebuilt_from_svd(a, False), 1),
    "svdvals": (np.linalg.svdvals, 1),
    "qr": (lambda a: rebuilt_from_qr(a, "reduced"), 2),
    "qr, complete": (lambda a: rebuilt_from_qr(a, "complete"), 2),
}

sides = st.integers(1, 9) | st.sampled_from([130, 260])
dtypes, layouts = st.sampled_from("dDf"), st.sampled_from(list(LAYOUTS.values()))
stacks = st.sampled_from([(), (), (2,)])


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def check(library, function, a, tasks):
    with POOLS.limit(limits=1):  # beside another test, two threads take twice as long
        before, expected = a.copy(), as_tuple(function(a))
    with coala.use(f"prefer:{library}") as run, np.errstate(all="raise"):
        results = as_tuple(function(a))
    np.testing.assert_array_equal(a, before)
    for result, reference in zip(results, expected, strict=True):
        assert (np.shape(result), np.asarray(result).dtype) == (
            np.shape(reference),
            np.asarray(reference).dtype,
        )
        scale = 30 * max(1, abs(np.asarray(reference)).max(initial=0))
        assert_near(np.atleast_1d(result), np.atleast_1d(reference), a.dtype, scale * max(a.shape))
    assert calls(run.report().rows, library=library) == tasks, run.report()


@on_each_library
@pytest.mark.parametrize("name", SQUARE)
@settings(max_examples=12)
@given(dtypes, stacks, sides, layouts)
def test_functions_of_a_square_matrix(library, name, dtype, stack, n, layout):
    function, tasks = SQUARE[name]
    check(library, function, layout(definite(dtype, *stack, n)), tasks * np.prod(stack))


@on_each_library
@pytest.mark.parametrize("name", ANY_SHAPE)
@settings(max_examples=12)
@given(dtypes, stacks, sides, sides, layouts)
def test_functions_of_any_matrix(library, name, dtype, stack, m, n, layout):
    function, tasks = ANY_SHAPE[name]
    check(library, function, layout(random(dtype, *stack, m, n)), tasks * np.prod(stack))


@on_each_library
@settings(max_examples=25)
@given(dtypes, sides, sides, st.sampled_from([(), (3,)]), layouts)
def test_lstsq(library, dtype, m, n, columns, layout):
    a, b = random(dtype, m, n) + np.eye(m, n, dtype=dtype) * 10, random(dtype, m, *columns)
    check(library, lambda a: np.linalg.lstsq(a, b), layout(a), 1)


@on_each_library
def test_only_what_is_needed_crosses_the_bus(library):
    a, b = definite("d", 300), random("d", 300)
    with coala.use(f"prefer:{library}") as run:
        np.linalg.solve(a, b)
        np.linalg.inv(a + 1)
    moved = sorted((row["bytes_to_device"], row["bytes_to_host"]) for row in run.report().rows)
    on_device = [(a.nbytes, a.nbytes), (a.nbytes + b.nbytes, b.nbytes)]
    assert moved == (on_device if library == "cusolver" else [(0, 0)] * 2)


def outcome(function, a):
    try:
        return as_tuple(function(a))
    except np.linalg.LinAlgError as error:
        return (str(error),)


@pytest.mark.parametrize("library", [*LIBRARIES, "openblas"])
@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize("trouble", [0, np.nan, np.inf])
def test_trouble_gives_numpys_own_outcome(library, dtype, trouble):
    a = definite(dtype, 2, 260)
    a[1, 100], a[1, :, 100] = trouble, trouble
    functions = [SQUARE[name][0] for name in ("solve", "inv", "cholesky", "slogdet")]
    functions += [np.linalg.det] + [np.linalg.svdvals, np.linalg.eigvalsh] * np.isnan(
        trouble
    ).item()
    with np.errstate(all="ignore"):
        for function in functions:
            expected = outcome(function, a)
            with coala.use(f"prefer:{library}") as run:
                results = outcome(function, a)
            # The first matrix is sound, and the second is at least offered to the library.
            rows = run.report().rows
            taken = calls(rows, library=library, reason="the policy is")
            assert taken >= 1 and taken + calls(rows, reason="cannot take it") == 2, rows
            for result, reference in zip(results, expected, strict=True):
                if isinstance(reference, str):
                    assert result == reference
                else:
                    np.testing.assert_allclose(result, reference, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize("name", SQUARE | ANY_SHAPE)
def test_on_its_own_library_numpy_gets_the_same_bits(name, dtype):
    """Large matrices take our copies there too."""
    function, _ = (SQUARE | ANY_SHAPE)[name]
    a = definite(dtype, 260)
    with coala.use("prefer:openblas") as run:
        results = function(a)
    assert calls(run.report().rows, library="openblas") == calls(run.report().rows) > 0
    np.testing.assert_equal(results, function(a))


@pytest.mark.parametrize("function", [np.linalg.det, np.linalg.slogdet])
def test_on_its_own_library_a_determinant_raises_the_same_flags(function):
    a = np.eye(260, dtype=complex)
    a[:2, :2] = [[1e-200, 1e-200], [1e-300, 1]]
    a[2:4, 2:4] = [[1, 1e-200], [1e-200, 1]]
    with POOLS.limit(limits=1), np.errstate(under="raise"):
        with pytest.raises(FloatingPointError):
            function(a)
        with coala.use("prefer:openblas") as run, pytest.raises(FloatingPointError):
            function(a)
    assert calls(run.report().rows, operation="zgetrf", library="openblas") == 1


@pytest.mark.at_both_ends
@pytest.mark.parametrize("name", SQUARE | ANY_SHAPE)
def test_each_loop_once(name):
    """On the smallest matrix that is taken above numpy's copies."""
    function, tasks = (SQUARE | ANY_SHAPE)[name]
    check("openblas-serial", function, definite("d", 182), tasks)


SCIPY = {
    "getrf": lambda a: scipy.linalg.lu_factor(a)[0],
    "getrs": lambda a: scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), a[0]),
    "potrf": lambda a: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), a[0]),
    "trtrs": lambda a: scipy.linalg.solve_triangular(a, a[0]),
    "geqrf": lambda a: scipy.linalg.qr(a)[1],
    "syevr": lambda a: scipy.linalg.eigh(a)[0],
    "gesdd": lambda a: scipy.linalg.svd(a)[1],
    "gesvd": lambda a: scipy.linalg.svd(a, lapack_driver="gesvd")[1],
    "gelsd": lambda a: scipy.linalg.lstsq(a[:, :40], a[0])[0],
    "geev": lambda a: np.sort(abs(scipy.linalg.eigvals(a))),
}


@pytest.mark.at_both_ends
@on_each_library
@pytest.mark.parametrize("family", SCIPY)
def test_scipy(library, family):
    a = definite("f", 90)
    with coala.use(f"prefer:{library}") as run:
        result = SCIPY[family](a)
    assert_near(result, SCIPY[family](a), a.dtype, 10)
    assert calls(run.report().rows, operation=f"s{family}", library=library) == 1


@on_each_library
def test_a_part_of_the_spectrum_stays_with_the_original(library):
    a = definite("d", 60)
    with coala.use(f"prefer:{library}") as run:
        values = scipy.linalg.eigvalsh(a, subset_by_index=(3, 7))
    assert_near(values, np.linalg.eigvalsh(a)[3:8], a.dtype, 4)
    assert calls(run.report().rows, device="host", reason="only a part of the spectrum") == 1


@on_each_library
@pytest.mark.parametrize("names", ["eigh", " DSYEVD ,svd\r\n", "syevd gesdd"])
def test_named_operations_stay_on_the_host(library, names, monkeypatch):
    monkeypatch.setenv("COALA_KEEP_ON_HOST", names)
    a = definite("d", 200)
    with coala.use(f"prefer:{library}") as run:
        vectors = np.linalg.eigh(a)[1]
        np.linalg.inv(a)
    np.testing.assert_array_equal(vectors, np.linalg.eigh(a)[1])
    rows = run.report().rows
    assert calls(rows, operation="dsyevd", library="openblas", reason="KEEP_ON_HOST names it") == 1
    assert calls(rows, operation="dgesv", library=library) == 1


def test_an_unknown_name_to_keep_is_an_error(monkeypatch):
    monkeypatch.setenv("COALA_KEEP_ON_HOST", "svd,eigg")
    with pytest.raises(coala.Error, match=r'no operation named "eigg"\. Did you mean "eig"'):
        coala.install()


@pytest.mark.at_both_ends
@pytest.mark.parametrize("shape", [(520, 700), (700, 520)])
def test_a_large_r_is_numpys_own(shape):
    a, own_triu = random("d", *shape), np.linalg._linalg.triu
    with coala.use("prefer:openblas"):
        assert np.linalg._linalg.triu is not own_triu
        r = np.linalg.qr(a, "complete").R
    assert np.linalg._linalg.triu is own_triu
    expected = np.linalg.qr(a, "complete").R
    assert (r.tobytes(), r.strides) == (expected.tobytes(), expected.strides)


@settings(max_examples=20)
@given(st.integers(512, 700), st.integers(512, 700), st.sampled_from("dD"))
def test_the_quicker_triangle_is_numpys(rows, columns, dtype):
    a = random(dtype, rows, columns).copy("C")
    with coala.use("host"):
        upper = np.linalg._linalg.triu(a)
    assert (upper.tobytes(), upper.dtype) == (np.triu(a).tobytes(), a.dtype)


def test_a_very_large_triangle_is_shared_among_the_threads_allowed():
    source = """
        import coala, glob, numpy as np, threadpoolctl

        def helpers():
            assert np.array_equal(np.linalg._linalg.triu(a), np.triu(a))
            names = [open(each).read() for each in glob.glob("/proc/self/task/*/comm")]
            print(names.count("coala-loop\\n"))

        a = np.random.default_rng(1).random((1100, 4000))
        coala.install()
        with threadpoolctl.threadpool_limits(1):
            helpers()
        helpers()
    """
    assert python(source).out.split() == ["0", "1"]


@pytest.mark.parametrize("shape", [(4, 4), (520, 8200)])
def test_qr_in_a_finaliser_while_python_exits(shape):
    source = f"""
        import coala, numpy as np

        class Job:
            def __del__(self, qr=np.linalg.qr, a=np.eye(*{shape})):
                print(abs(qr(a, "r").trace()))

        coala.install()
        np.linalg.qr(np.eye(3), "r").trace()
        job = Job()
    """
    outcome = python(source)
    assert (float(outcome.out), outcome.err) == (shape[0], "")
