"""Prints the gradients that one distributed step of SGD applied."""

import json
import os
import signal

import keras
import tensorflow as tf

from tests.support import models
from tests.support.running import op_types


def gradients(model, x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(x) ** 2) / 100
    return tape.gradient(loss, model.trainable_weights)


def on_one_device():
    return gradients(models.small_model(), models.images(4))


def main():
    signal.alarm(240)  # a worker whose peer died would wait for ever
    tf.config.set_visible_devices([], "GPU")
    if "TF_CONFIG" in os.environ:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    else:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    assert strategy.num_replicas_in_sync == 2
    with strategy.scope():
        model, optimizer = models.small_model(), keras.optimizers.SGD(1.0)
        optimizer.build(model.trainable_weights)

    def replica_step():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        x = tf.gather(tf.reshape(models.images(4), [2, 2, 6, 8, 2]), replica)
        optimizer.apply_gradients(zip(gradients(model, x), model.trainable_weights, strict=True))

    step = tf.function(lambda: strategy.run(replica_step)).get_concrete_function()
    assert "Imgops>GlimpseOffsetsGrad" in op_types(step)
    before = model.get_weights()
    step()
    print(
        json.dumps(
            [(old - new).tolist() for old, new in zip(before, model.get_weights(), strict=True)]
        )
    )


if __name__ == "__main__":
    main()
