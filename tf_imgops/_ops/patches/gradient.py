"""The gradients of Im2Col, and of Fold by its columns and its weights."""

import tensorflow as tf

from tf_imgops._ops.patches.geometry import Windows
from tf_imgops._runtime import internals, sizes
from tf_imgops._runtime.arguments import sum_dtype
from tf_imgops._runtime.library import ops


@tf.RegisterGradient("Imgops>Im2Col")
def _im2col_gradient(op: tf.Operation, dy: tf.Tensor) -> tf.Tensor:
    options = internals.attributes(op, *Windows._fields)
    size = sizes.vector(op.inputs[0], Windows(**options).spatial_axes)
    (mean,) = internals.attributes(op, "shares").values()
    no_weights = sizes.constant((), tf.float32)
    return ops.imgops_fold(dy, size, no_weights, mean=mean, allow_empty=True, **options)


@tf.RegisterGradient("Imgops>Fold")
def _fold_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    columns, size, weights = op.inputs
    windows = Windows(**internals.attributes(op, *Windows._fields))
    weighted, mean = internals.attributes(op, "weighted", "mean").values()
    columns_shape = sizes.vector(columns, slice(None))
    if not weighted:
        d_columns = ops.imgops_im2_col(dy, *windows, shares=mean)
        merged = columns.shape.rank != 4
        return [tf.reshape(d_columns, columns_shape) if merged else d_columns, None, None]

    wide = sum_dtype(dy.dtype)
    factors = tf.reshape(weights, [-1, 1])
    dy = tf.cast(dy, wide)
    if mean:
        plane = windows.one_plane(columns_shape[1 if windows.channels_last else -1])
        cover = ops.imgops_fold(
            tf.broadcast_to(factors, tf.stack(plane)),
            size,
            sizes.constant((), tf.float32),
            **windows._asdict(),
        )
        dy = tf.math.divide_no_nan(dy, tf.cast(cover, wide))
    spread = ops.imgops_im2_col(dy, *windows)
    d_columns = tf.cast(spread * tf.cast(factors, wide), columns.dtype)

    d_weights = None
    if internals.needs_gradient(op, 2):
        values = tf.reshape(tf.cast(columns, wide), sizes.vector(spread, slice(None)))
        if mean:
            values -= ops.imgops_im2_col(tf.cast(op.outputs[0], wide), *windows)
        products = tf.math.real(spread * tf.math.conj(values))
        d_weights = tf.reshape(tf.reduce_sum(products, [0, 1, 3]), windows.ksizes)
    return [tf.reshape(d_columns, columns_shape), None, d_weights]
