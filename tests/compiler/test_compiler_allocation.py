"""Compiled programs with the real runtime: where their work runs, by their own traces."""

import json
from pathlib import Path

import pytest
from compiler_bench import Bench, script

# Small whole numbers, so that every library's sums are exact.
PRODUCTS = r"""#include <cblas.h>
#include <stdio.h>
enum { N = 64 };
static double a[N * N], c[N * N];
void dgemm_(char *, char *, int *, int *, int *, double *, double *, int *, double *, int *,
            double *, double *, int *);
int main(void) {
    int n = N; double one = 1;
    for (int i = 0; i < N * N; i++) a[i] = i % 7;
    for (int i = 0; i < 3; i++)
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, a, N, a, N, 1, c, N);
    dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &one, c, &n);
    int wrong = 0;
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            double sum = 0;
            for (int k = 0; k < N; k++) sum += a[i + k * N] * a[k + j * N];
            wrong += c[i + j * N] != 4 * sum;
        }
    printf("%d wrong\n", wrong);
}
"""


def placements(bench: Bench, *command: str, **variables: str) -> list[tuple[str, str, str, int]]:
    """Runs the program, and gives each row's site, library, kind of device and calls."""
    trace = bench.folder / "trace"
    trace.unlink(missing_ok=True)
    result = bench.succeed(*command, COALA_TRACE=str(trace), **variables)
    assert result.stdout == "0 wrong\n"
    rows = json.loads(bench.succeed(script("coala"), "report", trace, "--json").stdout)["rows"]
    assert {row["operation"] for row in rows} == {"dgemm"}
    return sorted((r["site"], r["library"], r["device"].split(":")[0], r["calls"]) for r in rows)


def both_sites_on(library: str, device: str) -> list[tuple[str, str, str, int]]:
    return [("p.c:11", library, device, 3), ("p.c:12", library, device, 1)]


@pytest.mark.parametrize("blas", ["system", "bundled"])
def test_the_policy_decides_where_a_site_runs(bench: Bench, without_blas: str, blas: str) -> None:
    bench.write("p.c", PRODUCTS)
    bench.cc("-O2", "p.c", "-lopenblas", *([without_blas] if blas == "bundled" else []))
    assert placements(bench, "./a.out") == both_sites_on("openblas", "host")
    on_opencl = placements(bench, "./a.out", COALA_POLICY="prefer:clblast")
    assert on_opencl == both_sites_on("clblast", "opencl")


def test_under_coala_run_each_call_is_counted_once(bench: Bench) -> None:
    bench.write("p.c", PRODUCTS)
    bench.cc("-O2", "p.c", "-lopenblas")
    command = [str(script("coala")), "run", "--policy", "host", "./a.out"]
    assert placements(bench, *command) == both_sites_on("openblas", "host")


def test_the_commands_of_the_command_line(bench: Bench) -> None:
    bench.write("p.c", PRODUCTS)
    bench.clang("-g", "-S", "-emit-llvm", "p.c")
    bench.succeed(script("coala"), "opt", "p.ll", "-o", "out.bc")
    bench.succeed(script("coala"), "cc", "-c", "out.bc")
    bench.succeed(script("coala"), "c++", "out.o")
    on_opencl = placements(bench, "./a.out", COALA_POLICY="prefer:clblast")
    assert on_opencl == both_sites_on("clblast", "opencl")


def test_a_program_computes_in_the_pools_blocks_then_forks_grows_and_frees_them(
    bench: Bench,
) -> None:
    bench.cc("-O2", str(Path(__file__).with_name("pool_life.c")), "-lopenblas")
    rows = placements(bench, "./a.out", COALA_POLICY="prefer:clblast")
    on = [(device, calls) for _, _, device, calls in rows]
    assert sorted(on) == [("host", 1), ("opencl", 5)]

    # The program's own test of whose memory it has must be able to say no.
    unpooled = bench.attempt("./a.out", COALA_POLICY="host")
    assert "is_pooled(a)" in unpooled.stderr
