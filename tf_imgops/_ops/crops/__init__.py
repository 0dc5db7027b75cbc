from tf_imgops._ops.crops import gradient  # noqa: F401 (registers it)
