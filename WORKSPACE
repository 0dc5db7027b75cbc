workspace(name = "tf_imgops")

load("//build_support:local_tensorflow.bzl", "local_tensorflow")

local_tensorflow(name = "local_tensorflow")
