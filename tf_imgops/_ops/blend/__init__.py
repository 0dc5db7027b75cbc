from tf_imgops._ops.blend import gradient  # noqa: F401 (registers it)
