"""Each of these fails when TensorFlow or Keras changes something that internals.py relies on."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_imgops._runtime import internals, library


def test_autograph_keeps_the_class_of_an_error():
    class BothError(TypeError, ValueError):
        __init__ = internals.AUTOGRAPH_SAFE_INIT

    @tf.function
    def fail():
        raise BothError("mine")

    with pytest.raises(BothError):
        fail()


@pytest.mark.parametrize("jit", [False, True])
def test_tracing_for_xla(jit):
    nested = tf.function(
        lambda: tf.cond(tf.random.uniform([]) < 2, internals.tracing_for_xla, lambda: not jit)
    )
    assert tf.function(lambda: nested(), jit_compile=jit)() == jit
    assert not internals.tracing_for_xla()


def test_an_export_traces_anew_and_says_so(tmp_path):
    seen, module = [], tf.Module()
    module.serve = tf.function(
        lambda: seen.append(internals.tracing_for_export()), input_signature=[]
    )
    module.serve()
    tf.saved_model.save(module, str(tmp_path))
    assert seen[:2] == [False, True]


def test_signature():
    x = tf.zeros([2, 0, 3], "float16")
    assert type(x) is internals.EagerTensor
    assert internals.signature(x) == ((2, 0, 3), tf.float16.as_datatype_enum)


def test_apart():
    def slope():
        x = tf.constant(3.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
        return tape.gradient(y, x).numpy()

    assert tf.function(lambda: internals.apart(slope), autograph=False)() == 6
    with tf.Graph().as_default():
        assert internals.apart(slope) == 6


def test_with_variables_read():
    used, unused = tf.Variable(2.0), tf.Variable(3.0)
    result, read = internals.with_variables_read(lambda: used * 2)
    assert (result, [id(v) for v in read], unused) == (4, [id(used)], 3)


def test_hide_from_autograph():
    def branch(x):
        if x > 0:
            return x
        return -x

    internals.hide_from_autograph(branch)
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(lambda x: branch(x))(tf.constant(1))


def test_the_op_that_an_eager_tape_hands_over(monkeypatch):
    seen, attributes = [], internals.attributes
    monkeypatch.setattr(
        internals, "attributes", lambda op, *n: seen.append(op) or attributes(op, *n)
    )
    x = tf.ones(2)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = library.ops.imgops_pad(x, [1, 1], 0.0, ["edge"], strict=False)
    tape.gradient(y, x)
    assert "strict" in seen[0].attrs
    assert attributes(seen[0], "strict", "contiguous") == {"strict": False, "contiguous": True}
    assert [internals.needs_gradient(seen[0], i) for i in (0, 2)] == [True, False]


def test_what_is_known_of_a_symbolic_vector():
    @tf.function(input_signature=[tf.TensorSpec([None, 5, None])], autograph=False)
    def look(x):
        assert internals.shape_held_by(tf.shape(x)[1:]).as_list() == [5, None]
        assert internals.stacked_parts(tf.shape(x)) is None
        assert tf.get_static_value(internals.stacked_parts(tf.stack([3, tf.size(x)]))[0]) == 3

    look.get_concrete_function()


def test_a_sum_over_replicas_gives_up_in_a_nested_function():
    def sums():
        inner = tf.function(lambda: internals.sum_over_replicas(tf.ones([])), autograph=False)
        return inner(), internals.sum_over_replicas(tf.ones([]))

    strategy = tf.distribute.MirroredStrategy(["CPU:0"], tf.distribute.ReductionToOneDevice())
    assert tf.function(lambda: strategy.run(sums), autograph=False)() == (None, 1)


def test_add_to_own_rows():
    with tf.device("CPU:0"):
        total, terms = tf.zeros([3, 1]) + 1, tf.ones([50_000, 1])
    with tf.GradientTape() as tape:
        tape.watch(terms)
        result = internals.add_to_own_rows(total, tf.range(50_000) % 2, terms)
    assert result.numpy().tolist() == total.numpy().tolist() == [[25_001], [25_001], [1]]
    assert tf.reduce_all(tape.gradient(result, terms) == 1)


def test_as_tensor():
    values = np.arange(6).reshape(2, 3)[:, ::2]
    np.testing.assert_array_equal(tf.identity(internals.as_tensor(values)), values, strict=True)


def test_tracing_for_input_pipeline():
    seen = []

    def note(x):
        seen.append(internals.tracing_for_input_pipeline())
        return 2 * x

    tf.function(note, autograph=False)(tf.ones(1))
    tf.data.Dataset.from_tensors(1.0).map(note)
    assert seen == [False, True]


def test_is_recomputed():
    seen, x = [internals.is_recomputed()], tf.ones(1)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.recompute_grad(lambda x: seen.append(internals.is_recomputed()) or 2 * x)(x)
    tape.gradient(y, x)
    assert seen == [False, True, True]


def test_requested_device():
    traced = lambda: tf.function(internals.requested_device, autograph=False)()  # noqa: E731
    assert (internals.requested_device(), traced()) == ("", b"")
    with tf.device("CPU:0"):
        assert internals.requested_device().endswith("CPU:0")
        assert traced().numpy().endswith(b"CPU:0")


def test_may_be_differentiated():
    x, other = tf.ones(1), tf.ones(1)
    with tf.GradientTape() as tape:
        tape.watch(x)
        assert [internals.may_be_differentiated(t) for t in (x, other)] == [True, False]


def test_a_scratch_graph_leaves_nothing_and_integers_fold():
    @tf.function(autograph=False)
    def call(x):
        with internals.scratch_graph():
            tf.sin(x)
        y = tf.reshape(x, tf.shape(x) * 1 + 0)
        internals.fold_integers()
        assert y.op.inputs[1].op.type == "Const"

    operations = call.get_concrete_function(tf.ones(3)).graph.get_operations()
    assert "Sin" not in [op.type for op in operations]


def test_the_state_and_the_losses_of_a_keras_call():
    class Looks(keras.layers.Layer):
        def call(self, x, training=None):
            assert internals.keras_call().entry_layer is self
            assert vars(internals.keras_call())["training"] is True
            self.add_loss(x[0])
            return x

    layer = Looks()
    layer(tf.ones(1), training=True)
    assert (internals.keras_call(), internals.losses_of(layer)) == (None, ([1], set()))
    with keras.StatelessScope(collect_losses=True) as scope:
        layer(tf.ones(1), training=True)
        assert internals.stateless_scope() is scope
        assert internals.losses_of(layer) == ([], {id(loss) for loss in scope.losses})


def test_a_layer_as_a_file_and_a_sublayer_replaced(tmp_path):
    outer = keras.layers.TimeDistributed(keras.layers.Dense(2))
    outer.build((1, 1, 3))
    (tmp_path / "layer.keras").write_bytes(internals.as_keras_file(outer.layer))
    loaded = keras.saving.load_model(tmp_path / "layer.keras")
    np.testing.assert_array_equal(loaded.kernel, outer.layer.kernel)
    internals.replace_sublayer(outer, "layer", loaded)
    assert internals.sublayers(outer, loaded) == [outer, loaded]


def test_parse_saved_model(tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    saved = internals.parse_saved_model((tmp_path / "saved_model.pb").read_bytes())
    assert saved.meta_graphs[0].graph_def.node


class Probe(internals.Layer):
    calls = 0

    def call(self, x, plain=None):
        self.calls += 1
        return 2 * x


def test_a_layer_takes_plain_values_and_knows_its_parent():
    alone, inner = Probe(), Probe()
    alone(tf.ones(1), "text")
    keras.Sequential([inner])(tf.ones([1, 1]))
    assert (alone._has_parent(), inner._has_parent()) == (False, True)


@pytest.mark.skipif(not hasattr(keras, "RematScope"), reason="this Keras has none")
def test_a_layer_is_not_rematerialised():
    x = tf.ones(1)
    with keras.RematScope("full"):
        layer = Probe()
        layer(x)
        layer.calls = 0
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        tape.gradient(y, x)
    assert layer.calls == 1
