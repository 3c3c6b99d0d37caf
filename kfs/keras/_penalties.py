"""The mathematics of the row penalties, on plain tensors."""

import tensorflow as tf


def safe_sqrt(squares: tf.Tensor) -> tf.Tensor:
    """A square root whose gradient at 0 is 0. Under XLA, one guard alone still gives NaN."""
    is_zero = tf.equal(squares, 0)
    return tf.where(is_zero, squares, tf.sqrt(tf.where(is_zero, tf.ones_like(squares), squares)))


def shrink_factors(
    norms: tf.Tensor, threshold: tf.Tensor, weights: tf.Tensor, minus_frobenius: tf.Tensor | float
) -> tf.Tensor:
    """What the proximal step multiplies each group of rows by, given the groups' norms r.

    The new norms z minimise  ½‖z − r‖² + threshold · (Σ wⱼ zⱼ − minus_frobenius · ‖z‖),
    where `minus_frobenius` is 1 for ℓ2,1-2 and 0 for ℓ2,1, and the smallest weight w is 1.
    See Lou and Yan, "Fast L1-L2 Minimization via a Proximal Operator".
    """
    # In two steps, because norms − threshold would round the norms away under a huge threshold.
    lead = norms - threshold * (weights - 1)
    shrunk = tf.nn.relu(lead - threshold)
    length = tf.sqrt(tf.reduce_sum(tf.square(shrunk)))
    # The group that clears its threshold best gives the direction when no group clears it.
    best = tf.one_hot(tf.argmax(lead, output_type=tf.int32), tf.size(norms), dtype=norms.dtype)
    bonus = threshold * minus_frobenius
    new_norms = tf.where(
        length > 0,
        shrunk * (1 + tf.math.divide_no_nan(bonus, length)),
        best * tf.nn.relu(lead - (threshold - bonus)),
    )
    return tf.math.divide_no_nan(new_norms, norms)
