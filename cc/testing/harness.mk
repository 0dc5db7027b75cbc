# Builds the core without TensorFlow: for the host, for the host under sanitizers, for Arm, and for
# a GPU.

include cc/flags.bzl
CORE_FLAGS := $(subst ",,$(HOST_FLAGS)) -I. -Wall -Wextra $(WERROR)
SANITIZE := -O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
# The same checks as calls, which compile much sooner.
SANITIZE += --param=asan-instrumentation-with-call-threshold=0
# The baseline checks the pointers of the same loops. These take most of the time to compile.
build/sanitized/cc/cpu/targets/avx%: SANITIZE += -fno-sanitize-address-use-after-scope \
	-fno-sanitize=null,vptr,pointer-overflow,object-size,nonnull-attribute,alignment
ARM_CXX ?= aarch64-linux-gnu-g++
NVCC ?= nvcc
GPU_ARCH ?= $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -1 | tr -d .)
NVCC_FLAGS = $(subst ",,$(CUDA_FLAGS)) -I. -lineinfo -arch=sm_$(call arch_for,$(GPU_ARCH))
# A file named for tensor cores needs 8.0 at least.
arch_for = $(if $(and $(findstring _sm80,$<),$(filter 6% 7%,$(1))),80,$(1))

CORE_SOURCES := $(wildcard cc/core/*.cc cc/cpu/*.cc cc/cpu/*/*.cc)
CUDA_SOURCES := $(wildcard cc/cuda/*.cu)
objects = $(patsubst %,build/$(1)/%.o,$(2))

# Only CUDA sources get -x, so that a compiler cache can share the rest with the library.
build/host/%.o: %
	@mkdir -p $(@D)
	$(CXX) $(CORE_FLAGS) -MMD -MP $(if $(filter %.cu,$<),-x c++) -c $< -o $@

build/sanitized/%.o: %
	@mkdir -p $(@D)
	$(CXX) $(CORE_FLAGS) $(SANITIZE) -MMD -MP -x c++ -c $< -o $@

build/arm/%.o: %
	@mkdir -p $(@D)
	$(ARM_CXX) $(CORE_FLAGS) -Wno-psabi -MMD -MP -c $< -o $@

# These take the place of the host's objects that use AVX-512, or ask whether the processor has it.
EMULATED := $(wildcard cc/cpu/targets/avx512*.cc) cc/cpu/isa.cc
build/emulated/%.o: %
	@mkdir -p $(@D)
	$(CXX) $(CORE_FLAGS) -O1 -Wno-psabi -DIMGOPS_EMULATED '-D__builtin_cpu_supports(name)=1' \
		-Icc/testing/emulated -MMD -MP -c $< -o $@

build/gpu/%.o: %
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -MMD -MP -c $< -o $@

# TensorFlow is built with CUDA 12, so many users have an early nvcc, and some a Pascal GPU.
build/early/%.o: %
	@mkdir -p $(@D)
	$(EARLY_NVCC) $(subst ",,$(CUDA_FLAGS)) -I. -Werror=all-warnings -arch=sm_$(call arch_for,60) -MMD -MP -c $< -o $@

early-cuda: $(call objects,early,$(CUDA_SOURCES))

# ptxas reports the bytes that a kernel spills, and the tuned ones must spill none. Filter and spread
# were timed with a few, which buy a third block on a multiprocessor, and must not gain more.
MOST_SPILLED := 0
build/unspilled/cc/cuda/local_mix.cu.o: MOST_SPILLED := 128
TUNED := $(addprefix cc/cuda/,local_mix.cu local_correlation.cu attention_sm80.cu)
build/unspilled/%.o: %
	@mkdir -p $(@D)
	$(NVCC) $(subst ",,$(CUDA_FLAGS)) -I. -arch=sm_90 -Xptxas=-v -MMD -MP -c $< -o $@ 2>$@.log
	awk '/spill stores/ && $$5 > $(MOST_SPILLED) { print; bad = 1 } END { exit bad }' $@.log || { rm $@; exit 1; }

check-spills: $(call objects,unspilled,$(TUNED))

build/harness_host.so: $(call objects,host,$(CUDA_SOURCES) $(CORE_SOURCES) cc/testing/harness.cc)
	$(CXX) -shared -pthread $^ -o $@

build/harness_emulated.so: $(call objects,emulated,$(EMULATED)) \
		$(call objects,host,$(CUDA_SOURCES) $(filter-out $(EMULATED),$(CORE_SOURCES)) cc/testing/harness.cc)
	$(CXX) -shared -pthread $^ -o $@

build/harness_arm: $(call objects,arm,$(CORE_SOURCES) cc/testing/remote_harness.cc)
	$(ARM_CXX) -static -pthread $^ -o $@

build/harness_gpu.so: $(call objects,gpu,$(CUDA_SOURCES)) \
		$(call objects,host,$(CORE_SOURCES) cc/testing/harness.cc)
	$(NVCC) -shared $^ -o $@

# The handler of XLA's custom calls, against the headers of the JAX that $(1) imports.
handler = $(CXX) $(CORE_FLAGS) -c cc/xla/handler.cc -o $@.o \
	-isystem $$($(1) -c 'import jax; print(jax.ffi.include_dir())')

build/handler_host.so: cc/xla/handler.cc $(call objects,host,$(CORE_SOURCES)) build/jax/installed
	$(call handler,build/jax/bin/python)
	$(CXX) -shared -pthread $@.o $(filter %.o,$^) -o $@

build/handler_gpu.so: cc/xla/handler.cc $(call objects,gpu,$(CUDA_SOURCES)) \
		$(call objects,host,$(CORE_SOURCES))
	$(call handler,$(PYTHON)) -DIMGOPS_WITH_CUDA
	$(NVCC) -shared $@.o $(filter %.o,$^) -o $@

build/fuzz_core: $(call objects,sanitized,$(CUDA_SOURCES) $(CORE_SOURCES) cc/testing/fuzz_core.cc)
	$(CXX) $(SANITIZE) -pthread $^ -o $@

build/fuzz_products: $(call objects,sanitized,$(CUDA_SOURCES) $(CORE_SOURCES) cc/testing/fuzz_products.cc)
	$(CXX) $(SANITIZE) -pthread $^ -o $@

build/fuzz_products_gpu: cc/testing/fuzz_products.cc $(call objects,gpu,$(CUDA_SOURCES)) \
		$(call objects,host,$(CORE_SOURCES))
	$(NVCC) $(NVCC_FLAGS) -x cu -c $< -o $@.o
	$(NVCC) $@.o $(filter %.o,$^) -o $@

build/race_check: cc/testing/race_check.cc cc/cpu/parallel.cc cc/cpu/parallel.h cc/cpu/estimate.h
	@mkdir -p $(@D)
	$(CXX) $(CORE_FLAGS) -O1 -g1 -fsanitize=thread -pthread $(filter %.cc,$^) -o $@

build/peak_products: cc/testing/peak_products.cc
	@mkdir -p $(@D)
	$(CXX) -O2 -march=native -ffp-contract=fast $< -o $@

-include $(wildcard build/*/cc/*/*.d build/*/cc/*/*/*.d)
