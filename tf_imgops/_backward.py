"""What the gradient functions ask of the op that they differentiate."""

from typing import Any

import tensorflow as tf

from tf_imgops import _native


def attributes(op: tf.Operation, *names: str) -> dict[str, Any]:
    # An eager tape hands over a stand-in for the op, which lists its attributes as they were given.
    # Its get_attr takes longer than a small kernel.
    listed = getattr(op, "attrs", None)
    get = op.get_attr if listed is None else dict(zip(listed[::2], listed[1::2], strict=True)).get
    return {name: get(name) for name in names}


def needs_gradient(op: tf.Operation, index: int) -> bool:
    """An eager tape says which inputs it skips; a graph prunes their gradients by itself."""
    return index not in (getattr(op, "skip_input_indices", None) or ())


def sizes(x: tf.Tensor, axes: slice) -> tf.Tensor:
    """Some dimensions of `x`, whose very rank is unknown in some traces of a gradient."""
    shape = x.shape
    if shape.rank is not None and None not in (known := tuple(shape)[axes]):
        return _native.constant(known, tf.int64)
    return tf.shape(x, tf.int64)[axes]
