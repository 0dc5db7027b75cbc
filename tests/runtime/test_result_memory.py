"""Without oneDNN, TensorFlow takes tensors from malloc, and the ops keep large results' memory."""

import pytest

from tests.support.processes import run_script

# Prints the MB that stay resident once the results are gone, and the page faults of later calls.
SCRIPT = """
    import resource, numpy as np, tensorflow as tf, tf_imgops
    from benchmarks.memory import kilobytes

    tf.config.set_visible_devices([], "GPU")
    faults = lambda: resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    enlarge = lambda n, side=3200: tf_imgops.resize_nearest(tf.fill([1, 1, 2, 2], n), [side] * 2)
    enlarge(0.0, 3)
    before = kilobytes("VmRSS")
    results = [enlarge(float(n)) for n in range(5)]
    assert [np.ptp(y) + np.max(y) for y in results] == [0, 1, 2, 3, 4]
    del results
    kept, started = (kilobytes("VmRSS") - before) // 1024, faults()
    for n in range(20):
        enlarge(0.0)
    print(kept, faults() - started)
"""
RESULT_MB = 40


@pytest.mark.parametrize(("setting", "kept_results"), [("", 5), ("100", 2), ("0", 0)])
def test_so_much_is_kept_and_reused(setting, kept_results):
    output = run_script(SCRIPT, TF_NUM_INTRAOP_THREADS="1", TF_IMGOPS_KEEP_MB=setting)
    kept, faults = map(int, output.split())
    assert round(kept / RESULT_MB) == kept_results
    # Fresh memory takes a fault for every 2 MB at the least.
    assert (faults < 20 * RESULT_MB // 4) == (kept_results > 0)


def test_a_result_over_the_limit_serves_a_loop_and_then_goes():
    script = """
        import resource, time, tensorflow as tf, tf_imgops
        from benchmarks.memory import kilobytes
        tf.config.set_visible_devices([], "GPU")
        run = lambda side: tf_imgops.resize_nearest(tf.ones([1, 1, 2, 2]), [side] * 2).shape
        faults = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        run(4), run(8000)
        held, before = kilobytes("VmRSS"), faults()
        for _ in range(10):
            run(8000)
        taken = faults() - before
        time.sleep(2)
        print(taken, (held - kilobytes("VmRSS")) >> 10)
    """
    output = run_script(script, TF_NUM_INTRAOP_THREADS="1", TF_IMGOPS_KEEP_MB="100")
    faults, given_back = map(int, output.split())
    assert faults < 10 * 244 // 4
    assert given_back > 230


def test_a_bad_setting_is_named():
    script = """
        import pytest, tensorflow as tf, tf_imgops
        tf.config.set_visible_devices([], "GPU")
        with pytest.raises(tf.errors.InvalidArgumentError, match="KEEP_MB.*whole number.*'1G'"):
            tf_imgops.resize_nearest(tf.ones([1, 1, 2, 2]), [3200] * 2)
    """
    run_script(script, TF_IMGOPS_KEEP_MB="1G")
