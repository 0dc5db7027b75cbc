"""The model as one item of a Dask graph, which travels once and keeps the weights of the call."""

import pickle
import threading
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from tf_imgops._lazy import weights
from tf_imgops._runtime import internals, model_files
from tf_imgops._tiling import signature
from tf_imgops._tiling.options import require_callable

T = TypeVar("T")
Loaded = tuple[signature.Signature, Any]
_lock = threading.RLock()
# A worker may drop an item and fetch it again, so the process keeps the last models.
_copies: dict[str, Loaded] = {}
_MOST_COPIES = 2


class Model:
    """`fn` and `finish`. A process that only passes them on never unpickles them."""

    def __init__(self, fn: Any, finish: Any) -> None:
        self.given, self._pickled, self._token = (fn, finish), b"", uuid.uuid4().hex
        self._own: Loaded | None = _load(fn, finish)
        self._copy: Loaded | None = None
        self.stated_input = self._own[0].shape

    def probe(self, task: Callable[[Loaded], T]) -> T:
        """Runs the first task, which may build the model, and notes its weights."""
        own = self._own
        assert own
        before = weights.Weights(weights.variables_of(self.given))
        result, read = internals.with_variables_read(lambda: task(own))
        # What the model changes by itself, such as a counter, is no weight.
        volatile, found = before.changed(), [*weights.variables_of(self.given), *read]
        self._weights = weights.Weights(v for v in found if id(v) not in volatile)
        return result

    def run(self, task: Callable[[Loaded], T]) -> T:
        """On the caller's own model while its weights are those of the call, and else on a copy."""
        if self._own and not self._copy and not self._weights.changed():
            result = task(self._own)
            if not self._weights.changed():  # as by training in another thread
                return result
        with _lock:
            self._copy = self._copy or _copies.get(self._token) or self._unpickle()
        return task(self._copy)

    def _unpickle(self) -> Loaded:
        data = self._bytes("the weights of fn changed after the call, and it cannot be copied")
        if len(_copies) >= _MOST_COPIES:
            del _copies[next(iter(_copies))]
        try:
            return _copies.setdefault(self._token, _load(*pickle.loads(data)))
        except Exception as error:
            raise RuntimeError(
                f"a copy of the model does not load: {error}. Every worker needs the modules that "
                "define its layers, and each layer a get_config that rebuilds it."
            ) from error

    def _bytes(self, problem: str) -> bytes:
        with _lock:
            try:
                self._pickled = self._pickled or self._weights.pickled(self.given)
            except Exception as error:
                raise TypeError(
                    f"{problem}: {error}. Save the model, and pass the path of its .keras file or "
                    "SavedModel as fn; or compute on Dask's threads, before the weights change."
                ) from error
        return self._pickled

    def __getstate__(self) -> dict[str, Any]:
        data = self._bytes("fn or finish cannot be sent to a worker")
        return {"_pickled": data, "_token": self._token, "_own": None, "_copy": None}


def _load(fn: Any, finish: Any) -> Loaded:
    fn = model_files.callable_of(fn)
    require_callable(fn)
    return signature.of(fn), finish
