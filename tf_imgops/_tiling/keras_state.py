"""Makes many calls of a Keras model look like one to the model around it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_imgops._runtime import internals

Home = tuple[list[tf.Tensor], set[int] | None]  # of a loss: its list, and its layer's ids


def stateless_values() -> dict[int, tf.Tensor]:
    """What the variables hold in a `stateless_call`. A traced loop has to carry these."""
    scope = internals.stateless_scope()
    return dict(scope.state_mapping) if scope else {}


def set_stateless_values(values: dict[int, tf.Tensor]) -> None:
    if scope := internals.stateless_scope():
        scope.state_mapping = dict(values)


class KerasState:
    def __init__(self, fn: Any) -> None:
        self._call, scope = internals.keras_call(), internals.stateless_scope()
        layers = [self._call.entry_layer] if self._call else []
        layers += [fn] if isinstance(fn, keras.layers.Layer) else []
        owned = [internals.losses_of(layer) for layer in internals.sublayers(*layers)]
        # An outermost call begins by dropping the losses of the one before.
        self._lists = [(losses, len(losses) if self._call else 0) for losses, _ in owned]
        self._lists += [(scope.losses, len(scope.losses))] if scope else []
        self._ids = [ids for _, ids in owned if scope]
        self._homes: list[Home] = []

    def run(self, fn: Callable[..., Any], *inputs: Any) -> tuple[Any, list[tf.Tensor]]:
        """The result, and the losses that `fn` added, which their layers no longer hold."""
        # A layer that is given `training` changes it for all that Keras calls later.
        shared = vars(self._call) if self._call else {}
        before = dict(shared)
        try:
            result = fn(*inputs)
        finally:
            shared.clear()
            shared.update(before)
            added, homes = self._take_losses()
        self._homes = homes
        return result, added

    def _take_losses(self) -> tuple[list[tf.Tensor], list[Home]]:
        added, homes = [], []
        for losses, count in self._lists:
            while len(losses) > count:
                added.append(loss := losses.pop(count))
                owner = next((ids for ids in self._ids if id(loss) in ids), None)
                homes.append((losses, owner))
                if owner:
                    owner.remove(id(loss))
        return added, homes

    def add_losses(self, means: Sequence[tf.Tensor]) -> None:
        for (losses, ids), mean in zip(self._homes, means, strict=True):
            losses.append(mean)
            if ids is not None:
                ids.add(id(mean))

    @property
    def trains(self) -> bool:
        return bool(getattr(self._call, "training", False))

    @property
    def is_plain(self) -> bool:
        """Whether the model would behave the same outside this call."""
        handed_on = (
            [v for name, v in vars(self._call).items() if name != "entry_layer"]
            if self._call
            else []
        )
        return not internals.stateless_scope() and all(v is None or v is False for v in handed_on)

    @contextlib.contextmanager
    def inferring(self) -> Iterator[None]:
        """For a batch that is none of the image's, which must leave the statistics alone."""
        shared = vars(self._call) if self.trains else {}
        shared["training"] = False
        try:
            yield
        finally:
            shared["training"] = True


@contextlib.contextmanager
def stateless_values_kept() -> Iterator[None]:
    """For a batch that is only traced."""
    values = stateless_values()
    try:
        yield
    finally:
        set_stateless_values(values)
