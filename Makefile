# Every target sets up what it needs: a virtual environment in .venv, and the library in place.

PYTHON ?= python3
JOBS ?= $(shell nproc)
BIN := .venv/bin
RUN := PYTHONPATH=. TF_CPP_MIN_LOG_LEVEL=2 $(BIN)/python
LIBRARY := tf_imgops/_imgops.so
CXX_FILES := $(wildcard cc/*/*.h cc/*/*.cc cc/*/*.cu cc/cpu/*/*.h cc/cpu/*/*.cc cc/testing/*/*.h)
# One architecture and its PTX run on every supported GPU, and compile much sooner.
export TF_IMGOPS_CUDA_ARCHS ?= 75

.PHONY: demo lock test test-huge test-arm test-avx512 test-packaging fuzz bench bench-fit bench-gpu check-spills gpu-check handler-check early-cuda lint format test-programs

demo: $(LIBRARY)
	$(RUN) examples/demo.py $(ARGS)

test: $(LIBRARY) .venv/test.installed test-programs
	$(RUN) -m pytest -q -n $(JOBS) --dist worksteal $(ARGS)

test-huge: $(LIBRARY) .venv/test.installed test-programs
	$(RUN) -m pytest -q -m huge

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-arm: .venv/test.installed
	$(MAKE) -s -j$(JOBS) build/harness_host.so build/harness_arm
	$(RUN) -m pytest -q -n $(JOBS) -m arm tests/kernels

# For a processor with AVX2 and no more.
test-avx512: $(LIBRARY) .venv/test.installed
	$(MAKE) -s -j$(JOBS) build/harness_emulated.so
	TF_IMGOPS_HARNESS=harness_emulated.so $(RUN) -m pytest -q -n $(JOBS) tests/kernels/test_kernels.py

test-packaging: $(LIBRARY) .venv/test.installed
	$(RUN) -m pytest -q -n 2 --dist worksteal -m packaging tests/build_tools

fuzz: $(LIBRARY) test-programs
	build/fuzz_core 1500000 1
	build/fuzz_products 20000 1
	TF_ENABLE_ONEDNN_OPTS=0 $(RUN) -m tests.ops.fuzz 100000 1
	TF_IMGOPS_FULL_TESTS=1 $(MAKE) test

bench: $(LIBRARY) .venv/bench.installed
	$(RUN) -m benchmarks.cpu $(ARGS)

bench-fit: .venv/demo.installed
	$(MAKE) -s -j$(JOBS) build/harness_host.so
	$(RUN) -m benchmarks.fit $(ARGS)

bench-%: $(LIBRARY) .venv/bench.installed
	$(RUN) -m benchmarks.$(subst -,_,$*) $(ARGS)

# Uses the Python on the path, with its NumPy, PyTorch and JAX, and installs nothing.
gpu-check:
	$(MAKE) -j$(JOBS) build/harness_gpu.so build/handler_gpu.so build/fuzz_products_gpu
	build/fuzz_products_gpu 1000
	$(PYTHON) -m benchmarks.gpu_check build/harness_gpu.so $(ARGS)
	$(PYTHON) -m benchmarks.handler_check build/handler_gpu.so build/harness_gpu.so

# Likewise, with TensorFlow and MONAI too, and the library built in place.
bench-gpu:
	$(MAKE) -j$(JOBS) build/harness_gpu.so
	$(PYTHON) -m benchmarks.gpu $(ARGS)

handler-check: build/handler_host.so build/harness_host.so
	build/jax/bin/python -m benchmarks.handler_check build/handler_host.so build/harness_host.so --host

# Apart from .venv, where TensorFlow and Keras would import it.
build/jax/installed: | $(BIN)/pip
	$(PYTHON) -m venv --without-pip $(@D)
	$(BIN)/pip --python $(@D)/bin/python install -q --no-compile jax
	touch $@

lint: .venv/demo.installed .venv/lint.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run -Werror $(CXX_FILES) examples/*.cc

format: .venv/lint.installed
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(CXX_FILES) examples/*.cc

test-programs:
	$(MAKE) -s -j$(JOBS) build/harness_host.so build/fuzz_core build/fuzz_products build/race_check

$(LIBRARY): $(filter-out cc/testing/%,$(CXX_FILES)) cc/flags.bzl $(wildcard tf_imgops/_build/*.py) .venv/demo.installed
	$(BIN)/python setup.py -q build_ext --inplace

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -U -c requirements.lock pip

.venv/%.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install -q -c requirements.lock --group $*
	touch $@

# Takes the newest versions that pyproject.toml allows, for every Python at once.
# TensorFlow asks for another h5py on each Python, which one lock cannot say, and pins it narrowly.
lock: | $(BIN)/pip
	$(BIN)/pip install -q uv
	$(BIN)/uv pip compile -q --upgrade --universal --python-version 3.10 --no-annotate --no-emit-package h5py \
		--custom-compile-command 'make lock' --group demo --group test --group lint -o requirements.lock

include cc/testing/harness.mk
