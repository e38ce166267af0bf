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


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_both_examples_run(repository, origin):
    run(sys.executable, "-m", "venv", "an environment")
    folder = Path("an environment/bin").absolute()
    pip, coala = (folder / "python", "-m", "pip"), folder / "coala"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", repository)
        run(*pip, "install", "--no-compile", *Path().glob("coala_alloc-*-py3-none-*.whl"))
    else:
        run(*pip, "install", "--no-compile", f"git+{repository.as_uri()}")
    examples = shutil.move(repository / "examples", "examples")
    shutil.rmtree(repository)

    run(coala, "cc", "-O2", f"{examples}/markov.c", "-o", "markov", "-lblas")
    run("cc", "-O2", f"{examples}/markov.c", "-o", "plain", "-lblas")
    outcome = run("./markov", traced=True, COALA_POLICY="prefer:openblas")
    assert outcome.out == run("./plain").out
    assert outcome.calls(library="openblas") == 48

    outcome = run(coala, "run", f"{examples}/inverse.py", traced=True)
    assert outcome.out == run(sys.executable, f"{examples}/inverse.py").out
    assert outcome.calls(reason="too small") > 0
    assert outcome.calls(reason="no profile") > 0
    shutil.rmtree("an environment")
