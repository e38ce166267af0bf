PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PYTEST := PATH="$(BIN):$$PATH" pytest
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL := $(AS_ROOT) apt-get update && \
	$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends

# Debian 13 has no ATLAS, and has taken gold out of binutils.
RELEASE := $(shell sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
PACKAGES_bookworm := libatlas3-base
PACKAGES_trixie := binutils-gold
TEST_PACKAGES := automake build-essential chromium cmake git libblas-test libblas3 \
	libblas64-3 libblis4-pthread libclblast-dev libclfft-dev libfftw3-dev \
	liblapack-test liblapack3 liblapack64-3 liblapacke-dev \
	libomp-dev libopenblas-dev libtool ocl-icd-opencl-dev opencl-c-headers pocl-opencl-icd \
	$(PACKAGES_$(RELEASE))
BUILT_FROM := pyproject.toml CMakeLists.txt $(shell find runtime routines -type f ! -name '*.pyc')

# Or each start of Python would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-versions lint system-packages

demo: .venv/installed
	"$(BIN)/coala" calibrate --seconds 60
	mkdir -p build
	"$(BIN)/coala" cc -O2 examples/markov.c -o build/markov -lblas
	"$(BIN)/coala" run --report build/markov
	"$(BIN)/coala" run --report examples/inverse.py

test: lint .venv/headers
	$(PYTEST) -m alone $(shell grep -rlF --include='test_*.py' mark.alone tests)
	$(PYTEST) -m 'not alone' --numprocesses 2 --dist loadfile --no-loadscope-reorder
	$(MAKE) test-versions

# The newest numpy needs a newer Python than Debian 12's.
ENDS := oldest $(if $(shell command -v micromamba),newest)
SHIM_TESTS := tests/test_unknown_internals.py tests/test_shim.py tests/test_linalg.py \
	tests/test_transforms.py -m 'at_both_ends and not gpu'
test-versions: $(ENDS:%=.venv/%/installed)
	set -e; for end in $(ENDS); do .venv/$$end/bin/python -m pytest $(SHIM_TESTS); done
	$(if $(filter newest,$(ENDS)),,@echo "The newest numpy was not tested, for want of micromamba.")

# mypy cannot follow the mapping of passes/ to coala/passes, so it checks a copy in that layout.
lint: .venv/installed-for-tests
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	find benchmarks examples routines runtime tests -name '*.[ch]' \
		-exec "$(BIN)/clang-format" --dry-run --Werror {} +
	rm -rf build/typed && mkdir -p build/typed
	cp -r coala build/typed && cp -r passes policies routines build/typed/coala
	cd build/typed && "$(BIN)/mypy" --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache --strict -p coala

system-packages:
	@if dpkg-query -W -f '$${db:Status-Status}\n' $(TEST_PACKAGES) 2>&1 | grep -qvx installed; \
	then set -x; $(APT_INSTALL) $(TEST_PACKAGES); fi

# Debian and Ubuntu leave part of venv out of their Python.
.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and \
		sys.exit("COALA needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || (set -x; $(APT_INSTALL) python3-venv)
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILT_FROM) | .venv/bin/pip
	"$(BIN)/python" -m pip install --quiet --editable .
	touch $@

.venv/bin/uv: | .venv/bin/pip
	"$(BIN)/python" -m pip install --quiet 'uv==0.13.*'

# The tests need 3 GB, which uv unpacks while it builds. It is told of pip's folders of wheels.
.venv/installed-for-tests: $(BUILT_FROM) | system-packages .venv/bin/uv
	"$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --editable '.[dev]' \
		--reinstall-package coala-alloc --config-settings=cmake.define.COALA_WERROR=ON \
		$$("$(BIN)/python" -m pip config list | sed -n "s/^.*\.find-links='\(.*\)'$$/--find-links=\1/p")
	touch $@ .venv/installed

# For tests/vendors, which reads only their headers.
.venv/headers: | .venv/bin/uv
	"$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --target $@ --no-deps \
		'nvidia-cusolver==12.*' 'nvidia-nvml-dev==13.*' 'nvidia-cuda-profiler-api==13.*' \
		'nvidia-cuda-runtime-cu12==12.9.*'

# The ends of the range in docs/usage.md. What they lack, COALA included, they find in .venv.
PYTHON_oldest := "$(BIN)/python"
PYTHON_newest := .venv/conda/bin/python
WHEELS_oldest := --resolution lowest-direct --no-deps 'numpy>=2' 'scipy>=1.13'
WHEELS_newest := 'numpy==2.5.*' 'scipy==1.18.*' 'hypothesis==6.*'
.venv/newest/installed: | .venv/conda
.venv/oldest/installed .venv/newest/installed: .venv/%/installed: | .venv/installed-for-tests
	"$(BIN)/uv" venv --quiet --clear --python $(PYTHON_$*) $(@D)
	"$(BIN)/uv" pip install --quiet --python $(@D) --only-binary :all: $(WHEELS_$*)
	"$(BIN)/python" -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(echo $(@D)/lib/python*/site-packages)/tests.pth"
	touch $@

.venv/conda: | .venv/bin/pip
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge python=3.15
