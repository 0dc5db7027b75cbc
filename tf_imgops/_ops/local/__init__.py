from tf_imgops._ops.local import gradient  # noqa: F401 (registers it)
