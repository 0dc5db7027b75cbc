"""Calls to test with: recorded from the original libraries, and drawn at random."""

import dataclasses
import json
import os
import pathlib
import random

import numpy as np

from tests.support import reference
from tests.support.table import OPERATORS

DATA = pathlib.Path(__file__).parents[1] / "data"
# `make fuzz` sets this, and then every test runs all its cases in every way.
FULL = os.environ.get("TF_IMGOPS_FULL_TESTS") == "1"


@dataclasses.dataclass
class Case:
    op: str
    shape: tuple
    arguments: dict
    # Only for a recorded case, whose input is `counting()`.
    recorded: np.ndarray | None = dataclasses.field(default=None, repr=False)

    def counting(self):
        return ((reference.pixel_ids(self.shape) - 1) % 251 + 1).astype(np.float32)

    @property
    def second(self):
        """The argument that has a batch axis, if any, in a dict."""
        name = OPERATORS[self.op].second
        return {name: self.arguments[name]} if name else {}

    @property
    def multiplies(self):
        return OPERATORS[self.op].multiplies

    @property
    def differentiable(self):
        """The arguments that have a gradient, beside the first input."""
        bilinear = self.arguments.get("interpolation") == "bilinear"
        names = ["x", "weights", *["offsets"] * bilinear]
        return {name: self.arguments[name] for name in names if name in self.arguments}

    def for_input(self, x):
        """Where the two inputs must have one dtype, the second gets that of `x`."""
        dtype = getattr(x, "dtype", "")
        name = getattr(dtype, "name", dtype)
        if not self.multiplies or "float" not in name:
            return self
        return self.changed(**{key: value.astype(name) for key, value in self.second.items()})

    def changed(self, **arguments):
        return dataclasses.replace(self, arguments=self.arguments | arguments)

    @property
    def only_moves(self):
        return self.op != "fold" and not self.needs_floats

    @property
    def needs_floats(self):
        get = self.arguments.get
        blends = get("reduction") == "mean" or not {"weights", "fn"}.isdisjoint(self.arguments)
        return blends or self.multiplies or get("interpolation") == "bilinear"


def recorded_cases(op):
    path = DATA / "cases" / f"{op.removeprefix('extract_')}.jsonl"
    records = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    return [
        Case(op, tuple(r["x_shape"]), r["args"], np.float32(r["y"]).reshape(r["shape"]))
        for r in records
    ]


def random_cases(op, count, seed=0, side=12):
    """Valid calls on images whose sides go up to `side`."""
    rng = random.Random(f"{op} {seed} {side}")
    row = OPERATORS[op]
    drawn = [row.draw(rng, side) for _ in range(count)] if row.draw else row.samples
    return [Case(op, *call) for call in drawn]


def small_values(shape, dtype, seed=0):
    """Whole numbers, whose sums are exact in float32."""
    rng = np.random.default_rng(seed)
    kind = np.dtype(dtype).kind
    values = rng.integers(0 if kind in "ub" else -9, 2 if kind == "b" else 10, shape)
    return (values + 1j * rng.integers(-9, 10, shape) if kind == "c" else values).astype(dtype)


def random_bits(shape, dtype, seed=0):
    """Any bit pattern: NaNs with payloads, infinities, subnormals, huge integers."""
    if np.dtype(dtype) == bool:
        return small_values(shape, dtype, seed)
    size = np.prod(shape, dtype=np.int64) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(seed).bytes(size), dtype).reshape(shape).copy()
