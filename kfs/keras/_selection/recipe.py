"""These are the constants of `select`, whose loss and weights may be in any units.

`tools/bench_keras.py arena` shows their worth.
"""

RATE = 0.03  # a step's length, as a share of the typical weight

# Elimination

ALPHA = (0.2, 0.7)  # its bounds, as a share of the typical row's gradient
PATH_DECAY = 0.02  # of the later layers. Without it, the network escapes the penalty by rescaling
PATH_EPOCHS, PATH_STEPS = 4, (10, 60)  # between two removals; longer fits chance patterns
WARM_UP = 300  # steps before the first
WEIGHTS_SHARE = 0.02  # of saliency, beside the slopes: memorised noise has large weights
UNKNOWN_NOISINESS = 0.7  # from 0 for an exact fit to 1, where y is neither classes nor numbers

# Held-out rows

HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 4096
FEW_ROWS = 10_000  # a model may have memorised so few, and a new one learns them in seconds
TOLERANCE = (0.01, 0.03)  # bounds "as good", as shares of the loss that the features remove

# The refit

FIRST_GAIN = 0.5  # small new weights in the first and last layers, so that chance counts for less
REFIT_EPOCHS, REFIT_STEPS = 10, (1500, 6000)  # unless it stops early
# A refit from new weights is tried plain and regularised, which ruins a table with little noise.
NUMBER_DECAY = 3.0  # over √rows
CLASS_NOISE, MOST_NOISE = 4.0, 0.6  # on the inputs, over √rows. Decay would cost the rarer classes
CLASS_MARGIN = 0.5  # over √held-out rows: the share of a new model's loss that plain must win by
LEAST_CLASS_STEPS = 80  # a few held-out rows may ask for a model that names only the largest class
FIRST_CHECK, CHECK_GROWTH, MOST_BETWEEN_CHECKS = 24, 1.3, 200  # in steps
AVERAGED = 3  # the weights of so many checks, which evens the batches' noise out
PATIENCE = 3.0, 150  # it stops after this many times its best number of steps, and this many more
