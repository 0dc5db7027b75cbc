from tf_imgops._ops.attention import gradient  # noqa: F401 (registers it)
