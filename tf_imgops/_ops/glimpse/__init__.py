from tf_imgops._ops.glimpse import gradient  # noqa: F401 (registers it)
