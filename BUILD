# The op library, without CUDA.

load("//:cc/flags.bzl", "HOST_FLAGS")

package(default_visibility = ["//visibility:public"])

# Where TensorFlow comes from: the installed package, unless a server's build points it elsewhere.
label_flag(
    name = "tensorflow",
    build_setting_default = "@local_tensorflow//:framework",
)

cc_library(
    name = "core",
    srcs = glob([
        "cc/core/*.cc",
        "cc/cpu/**/*.cc",
    ]),
    hdrs = glob([
        "cc/core/*.h",
        "cc/cpu/**/*.h",
    ]),
    copts = HOST_FLAGS.split(" "),
    linkopts = ["-pthread"],
    linkstatic = True,
)

# Link this into TensorFlow Serving. Nothing refers to the registrations, hence `alwayslink`.
cc_library(
    name = "ops",
    srcs = glob([
        "cc/ops/*.cc",
        "cc/ops/*.h",
    ]),
    copts = HOST_FLAGS.split(" "),
    linkstatic = True,
    deps = [
        ":core",
        ":tensorflow",
    ],
    alwayslink = True,
)

cc_binary(
    name = "_imgops.so",
    linkshared = True,
    deps = [":ops"],
)

# A server in miniature, with the ops linked in.
cc_binary(
    name = "serve",
    srcs = ["examples/serve.cc"],
    deps = [
        ":ops",
        "@local_tensorflow//:c_api",
    ],
)

# A host compiler turns the CUDA sources into their emulation, once they are named as C++.
CUDA_SOURCES = glob(["cc/cuda/*.cu"])

[genrule(
    name = source + "_as_cxx",
    srcs = [source],
    outs = [source + ".cc"],
    cmd = "cp $< $@",
) for source in CUDA_SOURCES]

cc_test(
    name = "core_test",
    size = "small",
    srcs = [source + ".cc" for source in CUDA_SOURCES] + ["cc/testing/fuzz_core.cc"] + glob([
        "cc/cuda/*.h",
        "cc/testing/*.h",
    ]),
    args = ["100000"],
    copts = HOST_FLAGS.split(" "),
    deps = [":core"],
)
