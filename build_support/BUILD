# Makes local_tensorflow.bzl loadable.
