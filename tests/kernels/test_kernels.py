"""The C++ kernels without TensorFlow: each instruction set, and the CUDA kernels on the host."""

import functools
import itertools
import os
import pathlib
import statistics

import numpy as np
import pytest

from benchmarks import extremes
from tests.support import cases, draws, harness, kernel_checks, op_calls, reference
from tests.support.cases import Case
from tests.support.kernel_checks import Backend

BUILT = pathlib.Path(__file__).parents[2] / "build"
LIBRARY = harness.Library(BUILT / os.environ.get("TF_IMGOPS_HARNESS", "harness_host.so"))
ISAS = LIBRARY.instruction_sets()
METHODS = [f"{ISAS[0]}:{method}" for method in ("runs", "transpose", "sweep")]
BACKENDS = [*(f"{isa}:shuffles" for isa in ISAS), *METHODS, "cuda", "cuda64"]

RECORDED = [op for op in harness.OPS if cases.recorded_cases(op)]

each_backend = pytest.mark.parametrize("name", BACKENDS)
each_op = pytest.mark.parametrize("op", harness.OPS)


@pytest.mark.parametrize("op", RECORDED)
def test_the_reference_gives_the_recorded_results(op):
    for case in cases.recorded_cases(op):
        found = reference.forward(op, case.counting(), case.arguments)
        np.testing.assert_array_equal(found, case.recorded, err_msg=str(case))


@each_backend
@pytest.mark.parametrize("op", RECORDED)
def test_recorded_cases(name, op):
    kernel_checks.check_all(Backend(LIBRARY, name), cases.recorded_cases(op))


@each_backend
@each_op
@pytest.mark.parametrize("unaligned", [False, True])
def test_random_cases(name, op, unaligned):
    backend = Backend(LIBRARY, name, threads=3, unaligned=unaligned)
    kernel_checks.check_all(backend, kernel_checks.drawn_cases(op, 100, (name, unaligned)))


@pytest.mark.parametrize("isa", ISAS)
def test_products_along_the_pixels(isa):
    backend = Backend(LIBRARY, f"{isa}:transpose", threads=2, unaligned=True)
    kernel_checks.check_all(backend, kernel_checks.drawn_cases("local_filter", 200, isa))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("channels", [3, 16, 40, 100])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_size": [2, 9], "padding": [[1, 0], [11, 2]]},
        {"kernel_size": [1, 15], "padding": "inside", "dilation": [1, 2]},
        {"kernel_size": [3, 4], "padding": "inside", "upsample": [1, 3]},
        {"kernel_size": [2, 11], "stride": [1, 2], "dilation": [1, 3], "upsample": [2, 2]},
    ],
)
def test_rows_of_several_blocks_and_windows_of_several_passes(isa, channels, window):
    shape = (1, 3, 61, 2 * channels)
    arguments = window | {"groups": 2, "data_format": "NHWC"}
    weights = draws.signs(reference.Neighbours(shape, **arguments).shapes()[1])
    case = Case("local_filter", shape, arguments | {"weights": weights})
    kernel_checks.check(Backend(LIBRARY, f"{isa}:runs", threads=2), case, "float32")


PIXELS = {"centered": False, "normalized": False, "noise": "zero"}
SCATTERED = np.random.default_rng(0).integers(-80, 420, (2, 150, 2))
FIRST = {"data_format": "NCHW"}
MEAN_OF_A_SIGNAL = {"stride": 3, "padding": [[2, 0]], "reduction": "mean", "data_format": "NCW"}
BEYOND_THE_TABLES = [
    Case("pad_v3", (2, 50_000), {"paddings": [9000, 3], "mode": "reflect", "strict": False}),
    Case("pad_v3", (2, 5), {"paddings": [9000, 3], "mode": "edge", "strict": False}),
    Case("pad_v3", (3, 140_000), {"paddings": [0, 0, 1, 2], "mode": "circular", "strict": False}),
    Case("pad_v3", (2, 3000, 40), {"paddings": [1, 1, -2, 5], "constant_value": 3}),
    Case("pad_v3", (70_001, 15, 1), {"paddings": [1, 0, 0, 2]}),
    Case("resize_nearest", (1, 2, 2, 3), {"out_shape": [20_000, 4]}),
    Case("resize_nearest", (1, 1, 3, 30_000), {"out_shape": [2, 20_001], "align_corners": False}),
    Case("im2col", (1, 1, 2, 9010), {"ksizes": [1, 9000], "pads": [0, 2]}),
    Case("im2col", (2, 1, 1500, 40), {"ksizes": 3, "strides": [1, 2], "dilations": [7, 4]}),
    Case("im2col", (3, 3, 96, 224), {"ksizes": 16, "strides": 16}),
    Case("im2col", (2, 3, 70, 150), {"ksizes": 14, "strides": 14, "pads": 1}),
    Case("im2col", (2, 3, 70, 150), {"ksizes": 14, "strides": 14}),
    Case("im2col", (2, 3, 70, 150), {"ksizes": [9, 5], "strides": [4, 7]}),
    # Tiles that overlap are summed by phases, and their rows go in the order of the result.
    Case("im2col", (2, 2, 50, 171), {"ksizes": [12, 20], "strides": [5, 8], "pads": [3, 9]}),
    Case("im2col", (1, 2, 90, 300), {"ksizes": 32, "strides": 16}),
    Case(
        "fold",
        (2, 2 * 20 * 19, 4 * 13),
        {"output_size": [50, 130], "kernel_size": [20, 19], "stride": [10, 9], "reduction": "mean"},
    ),
    Case("extract_glimpse", (1, 3, 3000, 3), {"size": [2, 2900], "offsets": [[1, 1300]], **PIXELS}),
    Case(
        "extract_glimpse",
        (1, 3, 3000, 3),
        {"size": [2, 2900], "offsets": [[1.5, 1300.25]], "interpolation": "bilinear", **PIXELS},
    ),
    Case(
        "extract_glimpse",
        (2, 3, 100, 90),
        {
            "size": [80, 110],
            "offsets": [[40.5, 50.25], [70.25, 3.5]],
            "interpolation": "bilinear",
            "data_format": "NCHW",
            **PIXELS,
        },
    ),
    Case("pad_v3", (1, 2, 9, 8, 7), {"paddings": [12, 20, 9, -2, 11, 7], "mode": "edge"}),
    # These are cut into periods.
    Case("resize_nearest", (2, 1, 1, 6300), {"out_shape": [1, 12_600], "align_corners": False}),
    Case("resize_nearest", (1, 1, 4500, 3), {"out_shape": [3000, 2], "half_pixel_centers": True}),
    Case("resize_nearest", (1, 1, 1, 6300), {"out_shape": [1, 18_900], "align_corners": False}),
    Case("fold", (2, 7, 2999), {"output_size": [9000], "kernel_size": [7], **MEAN_OF_A_SIGNAL}),
    # And these into strips.
    *(
        Case(
            "local_filter", shape, {"weights": draws.signs(weights), "kernel_size": 3, **arguments}
        )
        for shape, weights, arguments in [
            (
                (1, 9000, 16),
                (1, 9000, 3),
                {"padding": "inside", "dilation": 7, "data_format": "NWC"},
            ),
            ((1, 40, 3, 700), (1, 18, 4, 700), {"stride": 2, "upsample": 2, "groups": 2, **FIRST}),
        ]
    ),
    Case(
        "extract_crops",
        (2, 300, 400, 3),
        {"size": [70, 9], "corners": SCATTERED, "data_format": "NHWC"},
    ),
    Case(
        "extract_crops",
        (2, 2, 90_000),
        {"size": [30_000], "corners": 200 * SCATTERED[:, :20, :1], "data_format": "NCW"},
    ),
    Case(
        "extract_glimpse",
        (2, 300, 400, 3),
        {"size": [70, 9], "offsets": SCATTERED + 0.25, "interpolation": "bilinear", **PIXELS},
    ),
]


@pytest.mark.parametrize("case", BEYOND_THE_TABLES, ids=lambda case: f"{case.op}{case.shape}")
def test_axes_longer_than_the_tables(case):
    backends = kernel_checks.Alike([Backend(LIBRARY, name, threads=2) for name in BACKENDS])
    for dtype in ("float16", "float32"):
        kernel_checks.check(backends, case, dtype)


@each_backend
@pytest.mark.parametrize("kind", ["crops", "nearest", "bilinear"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [((2, 70, 5, 6), [2, 3]), ((1, 35, 90, 4), [70, 2]), ((1, 9, 700, 60), [300, 1])],
)
def test_narrow_boxes_through_many_planes(name, kind, shape, size):
    places = np.random.default_rng(0).uniform(-0.3, 1.2, (shape[0], 6, 2)) * shape[2:]
    arguments = {"size": size, "data_format": "NCHW"}
    if kind == "crops":
        case = Case("extract_crops", shape, {"corners": places.astype(int), **arguments})
    else:
        arguments |= {"offsets": np.round(places * 4) / 4, "interpolation": kind, **PIXELS}
        case = Case("extract_glimpse", shape, arguments)
    for dtype in ("float16", "float32"):
        kernel_checks.check(Backend(LIBRARY, name, threads=2), case, dtype)


LAST = {"data_format": "NHWC"}
STREAMED = {
    "runs of whole lines": Case("im2col", (2, 6, 7, 32), {"ksizes": 3, "pads": 1, **LAST}),
    "runs of half lines": Case("im2col", (2, 6, 7, 8), {"ksizes": 3, "strides": 2, **LAST}),
    "long runs": Case("pad_v3", (2, 9, 301, 3), {"paddings": [1, 2, 2, 1], "mode": "edge", **LAST}),
    "shuffles of whole lines": Case("resize_nearest", (2, 5, 33, 64), {"out_shape": [66, 128]}),
    "shuffles of some": Case("resize_nearest", (2, 5, 33, 64), {"out_shape": [66, 130]}),
    "staged shuffles": Case("im2col", (2, 3, 41, 39), {"ksizes": 3, "pads": 1}),
    "staged transposes": Case("im2col", (2, 3, 100, 230), {"ksizes": 16, "strides": 16}),
}


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("unaligned", [False, True])
@pytest.mark.parametrize("kind", STREAMED)
def test_writing_past_the_caches(isa, unaligned, kind):
    backend = Backend(LIBRARY, f"{isa}:streaming", threads=2, unaligned=unaligned)
    for dtype in ("uint8", "float16", "float32", "float64"):
        kernel_checks.check(backend, STREAMED[kind], dtype)


def test_a_cached_plan_serves_only_its_own_call():
    """These differ in nothing but the one argument, and come round twice."""
    modes = ("constant", "edge", "reflect", "symmetric", "circular")
    pads = [{"paddings": [n, 6 - n], "mode": mode} for n in (2, 4) for mode in modes]
    windows = [{"ksizes": 2, "strides": 40, "dilations": n} for n in (1, 2)]
    rules = [{}, {"align_corners": False}, {"half_pixel_centers": True}]
    for op, variants in [
        ("pad_v3", [pad | {"strict": False} for pad in pads]),
        ("im2col", windows),
        ("resize_nearest", [{"out_shape": [7, 31], **rule} for rule in rules]),
    ]:
        for arguments, dtype in itertools.product(2 * variants, ["uint16", "float16", "float32"]):
            case = Case(op, (2, 3, 9, 50), arguments)
            kernel_checks.check(Backend(LIBRARY, f"{ISAS[0]}:tables"), case, dtype)


@each_backend
@pytest.mark.parametrize("dtype", kernel_checks.FLOATS)
@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_noise(name, dtype, noise, interpolation):
    kernel_checks.check_noise(Backend(LIBRARY, name), dtype, noise, interpolation)


def test_gaussian_noise_is_normal_into_its_tails_and_the_same_on_every_backend():
    arguments = {"size": [2000, 2000], "offsets": np.float32([[9e3, 0]]), **PIXELS}
    geometry = op_calls.describe(
        "extract_glimpse", (1, 1, 1, 1), (1, 2000, 2000, 1), arguments | {"noise": "gaussian"}
    )
    backends = kernel_checks.Alike([Backend(LIBRARY, name) for name in [*ISAS, "cuda"]])
    inputs = {"image": np.ones(1, "f"), "offsets": arguments["offsets"], "seed": np.int64([1, 2])}
    drawn = backends.run(geometry, op_calls.FORWARD, "float32", 2000 * 2000, **inputs)
    for limit in np.arange(-4.5, 4.6, 0.25):
        share = statistics.NormalDist().cdf(limit)
        deviation = (drawn.size * share * (1 - share)) ** 0.5
        assert abs((drawn < limit).sum() - drawn.size * share) < 4 * deviation, limit


@pytest.mark.parametrize("name", [*BACKENDS, *(f"{isa}:sweep" for isa in ISAS[1:])])
def test_float16_conversions_are_exact_for_every_value(name):
    kernel_checks.check_float16_conversions(Backend(LIBRARY, name))


@pytest.mark.parametrize("methods", [[""], [":tables", ":runs", ":shuffles"], [":sweep"]])
@pytest.mark.parametrize("op", kernel_checks.SAME_BITS_ANYWHERE)
def test_sums_have_the_same_bits_for_every_thread_count_and_instruction_set(op, methods):
    kinds = itertools.product(ISAS, methods, (1, 2, 8))
    kernel_checks.check_same_bits([Backend(LIBRARY, isa + how, n) for isa, how, n in kinds], op)


@pytest.mark.parametrize("direction", [op_calls.ADJOINT, op_calls.BLEND_MEAN])
def test_tiles_summed_by_phases_have_the_bits_of_the_runs(direction):
    image, arguments = (1, 2, 70, 150), {"ksizes": [20, 27], "strides": [7, 8], "pads": [3, 9]}
    shape = reference.forward("im2col", np.zeros(image, "f"), arguments).shape
    names = [isa + method for isa in ISAS for method in (":runs", ":transpose")]
    kernel_checks.Alike([Backend(LIBRARY, name, threads=2) for name in names]).run(
        op_calls.describe("im2col", image, shape, arguments),
        direction,
        "float32",
        image,
        result=np.random.default_rng(0).standard_normal(shape, np.float32),
    )


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("method", [":runs", ":transpose"])
def test_products_have_the_same_bits_for_every_thread_count(isa, method):
    backends = [Backend(LIBRARY, isa + method, n) for n in (1, 2, 8)]
    kernel_checks.check_same_bits(backends, "local_filter")


@each_backend
@pytest.mark.parametrize("channels", [1, 3, 8, 21])
def test_infinity_reaches_neither_another_group_nor_a_tap_outside(name, channels):
    arguments = {"kernel_size": 3, "groups": 2, "data_format": "NWC"}
    x, weights = np.ones((1, 4, 2 * channels), "f"), np.ones((1, 4, 6), "f")
    x[..., channels:] = weights[0, 0, 0] = weights[0, 3, 2] = np.inf
    run = functools.partial(
        Backend(LIBRARY, name).run, op_calls.describe("local_filter", x.shape, x.shape, arguments)
    )
    inputs = {"image": x, "result": x, "extra": weights}
    for direction in (op_calls.FORWARD, op_calls.ADJOINT):
        assert run(direction, "float32", x.shape, **inputs)[0, :, channels - 1].tolist() == [
            2,
            3,
            3,
            2,
        ]
    scores = run(op_calls.SECOND_GRAD, "float32", weights.shape, **inputs)
    assert scores[0, 0].tolist() == [0, channels, channels, 0, np.inf, np.inf]


@pytest.mark.parametrize("op", ["im2col", "pad", "resize"])
def test_the_methods_agree_on_extreme_arguments(op):
    """At sizes that are cut into boxes and bands on the CPU, and that take teams on a GPU."""
    names = ["cuda", "cuda64", f"{ISAS[0]}:tables", *(f"{isa}:sweep" for isa in ISAS)]
    names.append(f"{ISAS[0]}:streaming")
    backends, rng = [Backend(LIBRARY, name, threads=2) for name in names], np.random.default_rng(0)
    for call in extremes.draw(60, seed=0, ops=[op], megabytes=(0.1, 1)):
        shape = call.result_shape()
        geometry = op_calls.describe(call.function, call.image, shape, call.keywords())
        image, result = (
            kernel_checks.encode(rng.integers(0, 4, s), call.dtype) for s in (call.image, shape)
        )
        passes = {op_calls.FORWARD: shape, op_calls.ADJOINT: call.image}
        if op == "im2col" and call.dtype != "uint8":
            passes[op_calls.BLEND_MEAN] = call.image
        for direction, written in passes.items():
            inputs = {"image": image, "result": result}
            if direction == op_calls.BLEND_MEAN and rng.random() < 0.5:
                wide = "float64" if call.dtype == "float64" else "float32"
                inputs["extra"] = rng.integers(1, 4, call.arguments["ksizes"]).astype(wide)
            found = [b.run(geometry, direction, call.dtype, written, **inputs) for b in backends]
            for name, values in zip(names[1:], found[1:], strict=True):
                assert values.tobytes() == found[0].tobytes(), (name, call.name, direction)
