"""Compares the kernels of one backend with the reference, on the host or on a GPU."""

import dataclasses
import itertools

import numpy as np

from tests.support import cases, harness, op_calls, reference

DTYPES = (*harness.SCALARS, *harness.COMPLEX_PARTS)
FLOATS = DTYPES[4:]
TOLERANCE = {"float16": 2e-3, "bfloat16": 2e-2, "float64": 1e-12, "complex128": 1e-12}
SAME_BITS_ANYWHERE = [op for op in harness.OPS if op not in ("fold", "local_filter")]
GUARD_BYTES = 64
POISON = 0xA5


def storage(dtype):
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def encode(values, dtype):
    """NumPy has no bfloat16, so it is held as its bits."""
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype)
    bits = np.array(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def decode(stored, dtype):
    return (stored.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else stored


class HostMemory:
    allocate = staticmethod(harness.host_bytes)

    def upload(self, data, alignment=64):
        """Returns an aligned copy of a byte array, and its address."""
        room = np.empty(len(data) + alignment, np.uint8)
        copy = room[-room.ctypes.data % alignment :][: len(data)]
        copy[:] = data
        return copy, copy.ctypes.data

    def download(self, copy):
        return copy


@dataclasses.dataclass
class Backend:
    library: harness.Library
    name: str
    threads: int = 1
    unaligned: bool = False
    memory: HostMemory = dataclasses.field(default_factory=HostMemory)

    def run(self, geometry, direction, dtype, shape, **inputs):
        """Runs one kernel into a poisoned buffer, and checks that it stayed inside."""
        output = op_calls.WRITTEN[direction]
        by_offsets = output == "second_grad" and "offsets" in inputs
        stored = np.dtype("float32") if by_offsets else storage(dtype)
        size = np.prod(shape, dtype=np.int64) * stored.itemsize
        inputs[output] = np.full(size, POISON, np.uint8).view(stored)
        inputs[output] = inputs.pop("total", inputs[output])
        held, addresses = {}, {}
        for name, values in inputs.items():
            if values is None:
                continue
            array = np.ascontiguousarray(values)
            start = GUARD_BYTES + self.unaligned * array.real.itemsize
            data = np.pad(
                array.ravel().view(np.uint8), (start, GUARD_BYTES), constant_values=POISON
            )
            copy, address = self.memory.upload(data)
            held[name] = copy, start
            addresses[name] = address + start
        self.library.bind(
            self.name, geometry, direction, dtype, addresses, self.threads, self.memory.allocate
        )()
        copy, start = held[output]
        data = self.memory.download(copy)
        assert (data[:start] == POISON).all(), "wrote before the output"
        assert (data[start + size :] == POISON).all(), "wrote after the output"
        return data[start : start + size].copy().view(stored).reshape(shape)


@dataclasses.dataclass
class Alike:
    """Backends that must agree, so that a slow reference runs once for all of them."""

    backends: list

    def run(self, geometry, direction, *arguments, **inputs):
        first, *others = (b.run(geometry, direction, *arguments, **inputs) for b in self.backends)
        for backend, found in zip(self.backends[1:], others, strict=True):
            assert found.tobytes() == first.tobytes(), (backend.name, direction)
        return first


def _assert_matches(stored, expected, dtype, exact):
    if exact:
        np.testing.assert_array_equal(stored, encode(expected, dtype))
    else:
        tolerance = TOLERANCE.get(dtype, 1e-5) * max(1, np.abs(expected).max(initial=0))
        np.testing.assert_allclose(decode(stored, dtype), expected, rtol=0, atol=tolerance)


def _values(shape, dtype, seed):
    return cases.small_values(shape, "float32" if dtype == "bfloat16" else dtype, seed)


def _check_fold(backend, case, dtype):
    x = _values(case.shape, dtype, 0) if case.recorded is None else case.counting()
    expected = reference.fold(x, **case.arguments) if case.recorded is None else case.recorded
    batch = (1,) * (x.ndim == 2)
    geometry = op_calls.describe(
        "im2col", batch + expected.shape, batch + x.shape, op_calls.window_of_fold(case.arguments)
    )
    weights = case.arguments.get("weights")
    direction = op_calls.ADJOINT if weights is None else op_calls.BLEND
    if case.arguments.get("reduction") == "mean":
        direction = op_calls.BLEND_MEAN
    if weights is not None and dtype in ("float64", "complex128"):
        weights = weights.astype(np.float64)
    found = backend.run(
        geometry, direction, dtype, expected.shape, result=encode(x, dtype), extra=weights
    )
    _assert_matches(found, expected, dtype, exact=direction != op_calls.BLEND_MEAN)
    if direction == op_calls.BLEND_MEAN and weights is None:
        dy = _values(expected.shape, dtype, 1)
        found = backend.run(geometry, op_calls.SHARES, dtype, x.shape, image=encode(dy, dtype))
        _assert_matches(
            found, reference.gradient("fold", x.shape, dy, case.arguments), dtype, False
        )


def _check_local(backend, case, dtype):
    """The filter, and its two gradients, which are the other two kernels."""
    arguments = dict(case.arguments)
    weights, x = arguments.pop("weights"), _values(case.shape, dtype, 0)
    near = reference.Neighbours(case.shape, **arguments)
    dy = _values(near.shapes()[0], dtype, 1)
    geometry = op_calls.describe(case.op, case.shape, dy.shape, arguments)
    inputs = {
        "image": encode(x, dtype),
        "extra": encode(weights, dtype),
        "result": encode(dy, dtype),
    }
    for direction, expected in [
        (op_calls.FORWARD, near.filter(x, weights)),
        (op_calls.ADJOINT, near.spread(dy, weights)),
        (op_calls.SECOND_GRAD, near.correlation(dy, x)),
    ]:
        found = backend.run(geometry, direction, dtype, expected.shape, **inputs)
        np.testing.assert_array_equal(decode(found, dtype), decode(encode(expected, dtype), dtype))


def _check_tiling(backend, case, dtype):
    """AddCrops and DivideByCover, with a case's crops as tiles."""
    size, corners = case.arguments["size"], np.int64(case.arguments["corners"])
    rows = np.int64([[index[0], *corners[index]] for index in np.ndindex(corners.shape[:-1])])[::-1]
    margins = [n // 4 for n in size]
    axis = -1 if reference.is_channels_last(case.arguments.get("data_format", "NCHW")) else 1
    total = np.moveaxis(_values(case.shape, dtype, 2), axis, -1)
    tiles = _values((len(rows), *size, total.shape[-1]), dtype, 3)
    weights = np.abs(_values(size, np.promote_types(total.real.dtype, "float32"), 4))
    sums, cover = reference.blend_tiles(total.shape, tiles, rows, weights, margins)
    quotients = np.divide(total, cover, out=np.zeros_like(sums), where=cover != 0)
    given = {"total": total, "result": tiles}
    inputs = {name: encode(np.moveaxis(value, -1, axis), dtype) for name, value in given.items()}
    arguments = case.arguments | {"corners": rows, "margins": margins}
    geometry = op_calls.describe(case.op, case.shape, inputs["result"].shape, arguments)
    passes = [(op_calls.BLEND, total + sums), (op_calls.BLEND_MEAN, quotients)]
    for direction, expected in passes[: 1 + (dtype in FLOATS[2:])]:
        found = backend.run(
            geometry, direction, dtype, case.shape, **inputs, corners=rows, extra=weights
        )
        _assert_matches(found, np.moveaxis(expected, -1, axis), dtype, exact=False)


def check(backend, case, dtype):
    """Checks the result and every gradient of one case."""
    if case.op in ("fold", "local_filter"):
        return (_check_fold if case.op == "fold" else _check_local)(backend, case, dtype)
    arguments = dict(case.arguments)
    inputs = {}
    if "constant_value" in arguments:
        inputs["extra"] = arguments["constant_value"] = encode([arguments["constant_value"]], dtype)
    if "offsets" in arguments:
        inputs["offsets"] = np.float32(arguments["offsets"])
    if "corners" in arguments:
        inputs["corners"] = np.int64(arguments["corners"])

    if case.recorded is not None:
        stored, expected = case.counting(), case.recorded
    elif case.only_moves:
        stored = cases.random_bits(case.shape, storage(dtype))
        expected = reference.forward(case.op, stored, arguments)
    else:
        x = _values(case.shape, dtype, 0)
        stored, expected = encode(x, dtype), reference.forward(case.op, x, arguments)
    geometry = op_calls.describe(case.op, case.shape, expected.shape, arguments)
    found = backend.run(geometry, op_calls.FORWARD, dtype, expected.shape, image=stored, **inputs)
    if case.only_moves:
        assert found.tobytes() == expected.tobytes(), "moved values differ"
    else:
        _assert_matches(found, expected, dtype, exact=False)

    if case.second and dtype not in FLOATS:
        return None
    if "corners" in arguments:
        _check_tiling(backend, case, dtype)
    dy = _values(expected.shape, dtype, 1)
    inputs["result"] = encode(dy, dtype)
    found = backend.run(geometry, op_calls.ADJOINT, dtype, case.shape, **inputs)
    expected = reference.gradient(case.op, case.shape, dy, arguments)
    _assert_matches(found, expected, dtype, exact=case.only_moves)
    if not case.only_moves:
        expected = reference.offsets_gradient(x, dy, **arguments)
        found = backend.run(
            geometry, op_calls.SECOND_GRAD, dtype, expected.shape, image=stored, **inputs
        )
        np.testing.assert_allclose(found, expected, atol=1e-4 * max(100, np.abs(expected).max()))
    return None


def check_noise(backend, dtype, noise, interpolation):
    """A window half outside: the image's half is kept, and the rest has the right distribution."""
    arguments = {"size": [64, 128], "offsets": np.float32([[32, 64]] * 4), "noise": noise}
    arguments |= {"centered": False, "normalized": False, "interpolation": interpolation}
    image = encode(np.full((4, 64, 64, 1), 7), dtype)
    geometry = op_calls.describe("extract_glimpse", image.shape, (4, 64, 128, 1), arguments)
    inputs = {"image": image, "offsets": arguments["offsets"]}
    first, again, other = (
        backend.run(
            geometry, op_calls.FORWARD, dtype, (4, 64, 128, 1), seed=np.int64(seed), **inputs
        )
        for seed in ([1, 2], [1, 2], [2, 1])
    )
    assert first.tobytes() == again.tobytes() != other.tobytes()
    assert (decode(first, dtype)[:, :, :64] == 7).all()
    drawn = decode(first, dtype)[:, :, 64:].real.astype(np.float64)
    assert abs(drawn.mean()) < 0.04
    assert abs(drawn.std() - (1 if noise == "gaussian" else 3**-0.5)) < 0.03
    assert abs(np.corrcoef(drawn[0].ravel(), drawn[1].ravel())[0, 1]) < 0.06
    for axis in (1, 2):
        neighbours = np.roll(drawn, 1, axis)
        assert abs(np.corrcoef(drawn.ravel(), neighbours.ravel())[0, 1]) < 0.04
    assert noise == "gaussian" or (drawn.min() >= -1 and drawn.max() < 1)


def check_float16_conversions(backend):
    values = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    pairs = np.stack([values, np.random.default_rng(0).permutation(values)])
    geometry = op_calls.describe("resize_nearest", (1, 1, 1 << 16), (1, 2, 1 << 16), {})
    found = backend.run(geometry, op_calls.ADJOINT, "float16", 1 << 16, result=pairs)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found, pairs.astype(np.float32).sum(0).astype(np.float16))


def check_same_bits(backends, op):
    """On values whose sums depend on the order."""
    rng = np.random.default_rng(0)
    for number, case in enumerate(
        cases.random_cases(op, 24, side=30 if op == "local_filter" else 90)
    ):
        dtype = FLOATS[number % 4]
        shape = reference.forward(op, np.zeros(case.shape, np.float32), case.arguments).shape
        geometry = op_calls.describe(op, case.shape, shape, case.arguments)
        image, result = (encode(rng.normal(size=s), dtype) for s in (case.shape, shape))
        passes, second = {op_calls.ADJOINT: case.shape}, case.second
        if op == "im2col":
            passes |= {op_calls.BLEND_MEAN: case.shape, op_calls.SHARES: shape}
        if case.needs_floats:
            (other,) = second.values()
            passes |= {op_calls.FORWARD: shape, op_calls.SECOND_GRAD: other.shape}
            second = (
                {"extra": encode(rng.normal(size=other.shape), dtype)}
                if case.multiplies
                else second
            )
        for direction, written in passes.items():
            inputs = {"image": image, "result": result, **second}
            results = {
                b.run(geometry, direction, dtype, written, **inputs).tobytes() for b in backends
            }
            assert len(results) == 1, (case, dtype, direction)


def drawn_cases(op, count, seed):
    """Mostly small ones. The reference of the local kernels holds all their products."""
    count, side = (count // 3, 25) if op == "local_filter" else (count, 70)
    return cases.random_cases(op, count, seed) + cases.random_cases(op, count // 7, seed, side)


def with_dtypes(some_cases):
    """Pairs each case with a dtype, in turn; a recorded case keeps its own."""
    dtypes, floats, reals = map(itertools.cycle, (DTYPES, FLOATS, FLOATS[:4]))
    for case in some_cases:
        turn = reals if case.multiplies else floats if case.needs_floats else dtypes
        yield case, next(turn) if case.recorded is None else "float32"


def check_all(backend, some_cases):
    for case, dtype in with_dtypes(some_cases):
        try:
            check(backend, case, dtype)
        except AssertionError as error:
            raise AssertionError(f"{backend.name}, {dtype}, {case}") from error
