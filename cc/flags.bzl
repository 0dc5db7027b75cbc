# The compiler flags of every build. Bazel, make and Python all read this file, so it holds only
# lines of the form NAME = "words".

# No fused multiply-add, so that every instruction set and device rounds alike.
HOST_FLAGS = "-std=c++17 -O3 -DNDEBUG -fPIC -fvisibility=hidden -ffp-contract=off -fno-trapping-math"
CUDA_FLAGS = "-std=c++17 -O3 -DNDEBUG --fmad=false -Xcompiler=-fPIC,-fvisibility=hidden"
