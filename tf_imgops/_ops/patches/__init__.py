from tf_imgops._ops.patches import gradient  # noqa: F401 (registers it)
