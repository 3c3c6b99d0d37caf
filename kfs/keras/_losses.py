"""Each task's loss, as the gradient that it sends back from the network's raw outputs."""

import tensorflow as tf


def output_gradient(task: str, outputs: tf.Tensor, y: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The gradient of the weighted sum of the rows' losses. `weights` is a column.

    Cross-entropy and half the squared error both have the gradient `prediction - y`.
    """
    if task == "survival":
        with tf.GradientTape() as tape:
            tape.watch(outputs)
            loss = cox_loss(outputs[:, 0], y[:, 0], y[:, 1], weights[:, 0])
        return tape.gradient(loss, outputs)
    predict = {"classification": tf.nn.softmax, "multilabel": tf.sigmoid}.get(task)
    return ((predict(outputs) if predict else outputs) - y) * weights


def cox_loss(risk: tf.Tensor, event: tf.Tensor, time: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Cox's negative log partial likelihood of these rows, with Efron's correction for ties."""
    at_risk = tf.cast(time[None, :] >= time[:, None], risk.dtype)
    tied = tf.cast(tf.equal(time[None, :], time[:, None]), risk.dtype) * event[None, :]
    # The l-th of m tied events, counting from 0, sees l / m of the tied rows already gone.
    earlier = tf.linalg.diag_part(tf.cumsum(tied, axis=1, exclusive=True))
    gone = earlier / tf.maximum(tf.reduce_sum(tied, axis=1), 1)
    risk -= tf.stop_gradient(tf.reduce_max(risk))
    totals = tf.linalg.matvec(at_risk - gone[:, None] * tied, weights * tf.exp(risk))
    return tf.reduce_sum(weights * event * (tf.math.log(totals + 1e-30) - risk))
