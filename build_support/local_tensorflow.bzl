"""A repository for the TensorFlow package that PYTHON_BIN_PATH (by default python3) imports."""

_ASK = """
import json, tensorflow as tf
defines = [flag[2:] for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")]
print(json.dumps([tf.sysconfig.get_include(), tf.sysconfig.get_lib(), defines]))
"""

_BUILD = """
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "framework",
    srcs = ["libtensorflow_framework.so.2"],
    hdrs = glob(["include/**"], exclude = ["include/**/* *"]),
    defines = {defines},
    includes = ["include"],
)

cc_library(
    name = "c_api",
    srcs = ["libtensorflow_cc.so.2"],
    linkopts = ["-Wl,-rpath,{libraries}", "-Wl,--allow-shlib-undefined"],
    deps = [":framework"],
)
"""

def _local_tensorflow(context):
    result = context.execute([context.os.environ.get("PYTHON_BIN_PATH", "python3"), "-c", _ASK])
    if result.return_code:
        fail("PYTHON_BIN_PATH must name a Python that has TensorFlow:\n" + result.stderr)
    headers, libraries, defines = json.decode(result.stdout.splitlines()[-1])
    context.symlink(headers, "include")
    for name in ["libtensorflow_framework.so.2", "libtensorflow_cc.so.2"]:
        context.symlink(libraries + "/" + name, name)
    context.file("BUILD", _BUILD.format(defines = defines, libraries = libraries))

local_tensorflow = repository_rule(_local_tensorflow, environ = ["PYTHON_BIN_PATH"], local = True)
