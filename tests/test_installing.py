"""Installing outside the checkout, and running the examples there."""

import shutil
import sys
from pathlib import Path

import pytest
from running import run

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture
def repository():
    """The working tree as a git repository of its own, since it may have uncommitted changes."""
    files = run("git", "-C", CHECKOUT, "ls-files", "--cached", "--others", "--exclude-standard")
    for name in files.out.splitlines():
        if (CHECKOUT / name).is_file():
            Path("source", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, Path("source", name))
    git = "git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.org"
    for command in ("init", "add --all", "commit --no-gpg-sign --message=test"):
        run(*git, *command.split())
    return Path("source").absolute()


def test_both_examples_run(repository, monkeypatch):
    """From a wheel, and then from git. Filling an environment and building take long, so one of
    each serves both: pip keeps the wheel that it has built from a commit."""
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "Debug")  # which is built in half the time
    run(sys.executable, "-m", "venv", "--without-pip", "an environment")
    folder = Path("an environment/bin").absolute()
    pip, coala = (sys.executable, "-m", "pip", "--python", folder / "python"), folder / "coala"
    examples = shutil.move(repository / "examples", "examples")
    # At their own size, which suits a GPU, the six runs take over a minute on two cores.
    for example in Path(examples, "markov.c"), Path(examples, "inverse.py"):
        example.write_text(example.read_text().replace("2500", "500"))
    run("cc", "-O2", f"{examples}/markov.c", "-o", "plain", "-lblas")
    printed = run("./plain").out, run(sys.executable, f"{examples}/inverse.py").out
    commit = run("git", "-C", repository, "rev-parse", "HEAD").out.strip()
    requirement = f"git+{repository.as_uri()}@{commit}#egg=coala-alloc"
    from_git = "--cache-dir", Path("cache").absolute(), requirement
    run(*pip, "wheel", "--no-deps", *from_git)
    (wheel,) = Path().glob("coala_alloc-*-py3-none-*.whl")
    for origin in ([wheel], from_git):
        assert not coala.exists()
        run(*pip, "install", "--no-compile", *origin)
        hidden = repository.rename("hidden")
        run(coala, "cc", "-O2", f"{examples}/markov.c", "-o", "markov", "-lblas")
        markov = run("./markov", traced=True, COALA_POLICY="prefer:openblas")
        inverse = run(coala, "run", f"{examples}/inverse.py", traced=True)
        assert (markov.out, inverse.out) == printed
        assert markov.calls(library="openblas", operation="dgemm") == 48
        thrifty = run("./markov", traced=True, COALA_POLICY=f"{examples}/thrifty.py:thrifty")
        assert thrifty.calls(operation="dgemm", reason="thrifty chose it") == 48
        assert inverse.calls(reason="too small") > 0
        run("./markov", COALA_TRACE="run.trace")
        assert "H100" in run(coala, "replay", "run.trace", "--profile", "h100").out
        assert inverse.calls(reason="no profile") > 0
        assert len(list(folder.parent.glob("lib/*/site-packages/coala.pth"))) == 1
        hidden.rename(repository)
        run(*pip, "uninstall", "--yes", "coala-alloc")
    shutil.rmtree("an environment")
