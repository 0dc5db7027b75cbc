from tf_imgops._ops.pad import gradient  # noqa: F401 (registers it)
