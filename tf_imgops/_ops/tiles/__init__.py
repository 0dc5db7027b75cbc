from tf_imgops._ops.tiles import gradient  # noqa: F401 (registers it)
