"""Hostile arguments, size limits, huge tensors, threads and leaks."""

import concurrent.futures

import numpy as np
import pytest
import tensorflow as tf

import tf_imgops
from tests.support import cases, reference
from tests.support.processes import run_python, run_script
from tests.support.running import function_of, some_samples
from tests.support.table import PIXELS


def test_the_raw_ops_survive_fuzzing():
    run_python("-m", "tests.ops.fuzz", 4000)


def test_oversized_calls_are_refused_within_a_memory_and_time_cap():
    run_script("""
        import resource, numpy as np, pytest, tensorflow as tf
        from tests.ops.fuzz import cap_memory, ops

        tf.config.set_visible_devices([], "GPU")
        x, big, none = tf.zeros([1, 1, 2, 2]), 2**31 - 1, tf.zeros([0])
        window = {"strides": [1, 1], "dilations": [1, 1], "pads": [big] * 4}
        calls = [
            lambda: ops.imgops_pad(x, [big] * 4, none, ["circular"]),
            lambda: ops.imgops_pad(x, np.int64([2**62, 0]), none, ["constant"]),
            lambda: ops.imgops_resize_nearest(x, [big, big], none, "floor"),
            lambda: ops.imgops_resize_nearest(x, np.int64([]), [1e9], "floor"),
            lambda: ops.imgops_resize_nearest_grad(x, [big, big], "floor"),
            lambda: ops.imgops_im2_col(x, [1, 1], **window),
            lambda: ops.imgops_im2_col(x, [big, big], **window),
            lambda: ops.imgops_fold(x, [big, big], none, [1, 2], **window),
            lambda: ops.imgops_glimpse(x, [[0.0, 0.0]], [0, 0], [big, big]),
            lambda: ops.imgops_glimpse_grad(x, [[0.0, 0.0]], [big, big], [1, 2]),
        ]
        cap_memory(1 << 28)
        spent = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
        resource.setrlimit(resource.RLIMIT_CPU, (spent + 5, spent + 5))
        for call in calls:
            with pytest.raises(tf.errors.InvalidArgumentError, match="limit|between"):
                call()
    """)


@some_samples
def test_many_threads_share_one_op(case):
    traced = tf.function(function_of(case), autograph=False)
    inputs = [cases.small_values(case.shape, "float32", seed) for seed in range(8)]
    expected = [reference.forward(case.op, x, case.arguments) for x in inputs]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for function in (function_of(case), traced):
            np.testing.assert_allclose(
                list(pool.map(function, inputs * 20)), expected * 20, atol=1e-5
            )


def test_many_callers_share_the_intra_op_pool():
    x = cases.small_values((4, 8, 100, 100), "float32")
    expected = reference.im2col(x, 3)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: np.array_equal(tf_imgops.im2col(x, 3), expected), range(64)))


def test_bits_depend_on_neither_threads_nor_instruction_set():
    script = """
        import hashlib, numpy as np, tensorflow as tf, tf_imgops
        tf.config.set_visible_devices([], "GPU")
        rng = np.random.default_rng(0)
        # Half of the values are subnormal, which TensorFlow's pool threads would flush.
        x = np.float32(rng.normal(size=(1, 27, 200 * 200)) * rng.choice([1, 1e-40], 200 * 200))
        fold = lambda x: tf_imgops.fold(x, (200, 200), 3, padding=1)
        results = {f(x).numpy().tobytes() for f in (fold, tf.function(fold))}
        print([hashlib.sha256(result).hexdigest() for result in results])
    """
    settings = [("1", ""), ("2", "baseline"), ("8", "")]
    outputs = {
        run_script(script, TF_NUM_INTRAOP_THREADS=n, TF_IMGOPS_ISA=isa) for n, isa in settings
    }
    assert len(outputs) == 1
    assert "," not in outputs.pop()


def test_many_calls_leak_nothing():
    count = 100_000 if cases.FULL else 20_000
    script = """
        import ctypes, gc, os, tensorflow as tf, tf_imgops
        from tests.support.running import SAMPLES, function_of

        class Heap(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_size_t * 10)]

        mallinfo2 = ctypes.CDLL(None).mallinfo2
        mallinfo2.restype = Heap

        tf.random.set_seed(0)
        calls = [(function_of(case), tf.ones(case.shape)) for case in SAMPLES]
        calls[0] = (lambda x: tf_imgops.extract_glimpse(x, (9, 9), [[0, 0]] * 2), calls[0][1])

        def memory_after(rounds):
            for number in range(rounds):
                # A call of map_tiles, whose samples come last, is dozens of ops.
                for function, x in calls[: -2 if number % 20 else None]:
                    with tf.GradientTape() as tape:
                        tape.watch(x)
                        y = function(x)
                    if number % 10 == 0:
                        tape.gradient(y, x)
            # Resident memory would not show it: the heap has megabytes of holes to fill first.
            gc.collect()
            heap = mallinfo2()
            return (heap.counts[4] + heap.counts[7]) // 1024  # in mapped blocks, and in the rest

        warm = memory_after(100)
        print(memory_after(int(os.environ["CALLS"]) // (len(calls) - 2)) - warm)
    """
    # In KB. The smallest block that malloc hands out has 32 bytes.
    assert int(run_script(script, CALLS=str(count))) < 15 * count / 1000


def stripes(shape):
    """A uint8 tensor whose period divides no side."""
    return tf.constant(np.resize(np.arange(251, dtype=np.uint8), shape))


@pytest.mark.huge
class TestMoreThanTwoToThe31Elements:
    side = 46_400

    def test_pad(self):
        x = stripes((1, 1, self.side, self.side))
        y = tf_imgops.pad_v3(x, [1, 0, 0, 2], mode="reflect")
        assert np.array_equal(np.asarray(y)[..., :-2, 1:], x)
        assert np.array_equal(np.asarray(y)[..., -1, 1:], np.asarray(x)[..., -3, :])

    def test_one_long_axis(self):
        x = stripes((2**31 + 5,))
        y = np.asarray(tf_imgops.pad_v3(x, [2, 3], mode="circular", strict=False))
        assert np.array_equal(y[2:-3], x)
        assert y[-3:].tolist() + y[:2].tolist() == [0, 1, 2, (2**31 + 3) % 251, (2**31 + 4) % 251]

    def test_resize(self):
        x = stripes((1, self.side // 2, self.side // 2, 1))
        y = np.asarray(
            tf_imgops.resize_nearest(x, scale=2, half_pixel_centers=True, data_format="NHWC")
        )
        assert np.array_equal(y[:, ::2, 1::2], x)
        assert np.array_equal(y[:, 1::2, ::2], x)

    def test_im2col_and_fold(self):
        x = stripes((1, 1, self.side, self.side))
        columns = tf_imgops.im2col(x, 2, 2)
        assert np.array_equal(np.asarray(columns)[0, 0, 3], np.asarray(x)[0, 0, 1::2, 1::2].ravel())
        assert np.array_equal(tf_imgops.fold(columns, self.side, 2, stride=2), x)

    def test_glimpse_and_its_gradient(self):
        x = tf.cast(stripes((1, self.side, self.side, 1)), tf.float16)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf_imgops.extract_glimpse(x, (4, 4), [[self.side - 2] * 2], **PIXELS)
        assert np.array_equal(y, np.asarray(x)[:, -4:, -4:])
        dx = np.asarray(tape.gradient(y, x))
        assert dx[:, -4:, -4:].sum() == np.count_nonzero(dx.view(np.uint16)) == 16
