from tf_imgops._ops.sample import gradient  # noqa: F401 (registers it)
