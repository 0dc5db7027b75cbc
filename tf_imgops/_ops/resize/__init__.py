from tf_imgops._ops.resize import gradient  # noqa: F401 (registers it)
