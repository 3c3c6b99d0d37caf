"""These are the tuned constants of the path and the models.

`tools/bench_ablation.py` shows their worth.
"""

# Elimination

# The sizes that the curve scores and that `-k auto` chooses from.
CURVE_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500)
REMOVAL = 0.25  # the share that one step removes; finer steps gain nothing
EARLY_REMOVAL, MANY_GROUPS = 0.5, 150  # among more than that, most are plainly useless
SCREENED = 1000  # a wider table starts from this many groups, which bounds the time
SAME_COLUMN = 0.9999  # columns this correlated are one, and would split their weight
NEAR_COPY = 0.97  # a cheaper column this correlated replaces a dearer one
FEW_GROUPS, MOST_CORRELATED = 20, 400  # among more groups or inputs, correlations tell too little
RIDGE, LEAST_RIDGE = 0.4, 0.01  # on the correlations, for noise that no column makes up for
COPY_CREDIT = 0.2  # what a near-copy is still worth, since it averages noise away
STATISTICS_ROWS, CORRELATION_ROWS = 3000, 1000  # enough for quantiles and copies; for each step
LEAST_SPREAD = 0.05  # of an input, as a sample can miss a rare value

# Telling columns from noise

NOISE_RATE = 0.05  # the false-discovery rate of the test against decoys
RAMP_DOUBT = 4.0  # a ramp's p is multiplied by this, as most real effects are trends
FORWARD_STEPS = 10  # columns that may be taken one beside another; later ones are seldom real
PAIR_PRODUCTS, PAIR_ROWS = 8e9, 100  # the search for pairs may take the first, and needs the second
PAIR_DIRECTIONS, PAIRS_TESTED = 3, 300  # of several targets or classes, and in all the rows
PAIR_INPUTS = 20_000  # of a still wider table, as the time grows with their square
TRAINED = 100  # the network starts from this many groups, or as many as rows or as are real

# The evidence beside the network

MOST_PENALTY_WEIGHT = 4.0  # a column is penalised up to this many times more or less than is usual
TARGETS_POWER = 1 / 3  # the weights flatten with the classes, as a weak column may tell two apart
GATE_POWER = 3  # worth falls as this power of p, from about the test's threshold on
FEW_ROWS_FOR_A_NETWORK = 100  # beyond this many effective rows, a failed test counts less
FLOOR = 0.6  # the network's and the trees' values get this share of their mean, so none has a veto
MEMORY = 0.7  # the earlier steps' values still count, as each step trains so little
TREES, TREE_ROWS = 12, 400  # at each step; more cost time, and gain little
TRIED_INPUTS, TREE_LEAF = 15, 3  # at a split, and the fewest rows in a leaf
TREE_OUTPUTS = 4  # of more classes or targets, a tree fits this many random mixtures
# Worth takes these powers of the network's saliency and of the F-ratio, so that panels repeat.
# More of the F-ratio would put near-copies of a strong column in the place of weak ones.
NETWORK_POWER, CREDIT_POWER = 0.5, 0.25

# Rows that aren't independent

FEWEST_GROUPS = 4  # with fewer, a model that leaves one out learns too little
MANY_SUBJECTS = 20  # fewer groups are sites, whose rows each count as an observation,
ONE_TARGET = 0.9  # unless the target is this correlated within them, so that a group is one answer
HELD_GROUPS = 10  # to stack the final model's parts on; a few would set its level by their own

# Every network

BATCH_SIZE = 128
MOMENTUM, SQUARE_DECAY = 0.9, 0.99  # Adam's; the second is short, as the stretches are

# The path's network

PATH_BINS = 3  # a column's, so that the network sees thresholds and U-shapes as trees do
CLIP = 4.0  # in standard deviations, so that an outlier can't outweigh its column
PATH_HIDDEN = (64,)
PATH_RATE = 1e-2
PATH_EPOCHS, PATH_STEPS = 4, (10, 100)  # between two removals; longer fits chance patterns
WARM_UP = 3  # the first stretch starts from nothing, so it is this many times as long
FIRST_GAIN = 0.3  # small first weights, so that chance doesn't pick the columns
ALPHA = 0.9  # times the residuals over √rows: the gradient that a useless column gets by chance
PATH_DECAY = 2.0  # over the rows. Without it, the network escapes the penalty by rescaling
CLASS_RESIDUAL = 1 / 3  # typical of probabilities

# The final model's inputs

FENCE = 1.0  # an outlier lies this many times a column's middle 90% beyond it
LONG_TAIL = 0.8  # unless a straight line through such values leaves only this share of the error
MOST_RANGE = 10  # of a scaled value, so that a column of mostly zeros can't tower over the rest
BINS, MOST_BINS = 6, 100  # a column and in all: with many columns, bins only add noise
VALUE_GAIN = 0.7  # a column's value beside its bins, which carry the same trend
MOST_LEVELS = 1000  # of all the text columns; this bounds time and memory
# The standard deviations that a trend goes on for, times its signal to noise, and at most.
EXTRAPOLATION, MOST_EXTRAPOLATION = 4.0, 20.0

# Its linear path and networks

SAMPLED_CELLS, SAMPLED_ROWS = 4_000_000, (2000, 20_000)  # enough for all but the networks
QUICK_CELLS = 800_000  # likewise for the curve, which solves two ridges at every size
RIDGES = (1e-7, 10, 17)  # the weakest, the strongest and their number, times the rows
LARGEST_RIDGE = 1500  # beyond this many rows and inputs, a ridge takes longer than the networks
FOLDS, HELD_ROWS = (5, 10), 1000  # so many held-out rows pin the stacking weights down
FINAL_WIDTH, LEAST_WIDTH = 160, 64  # of all the members, and of each; more only adds bytes
FINAL_EPOCHS, FINAL_STEPS = 40, (900, 20_000)  # of all the members
BRIEF_STEPS = (40, 400)  # for the curve, which trains a model at every size
FINAL_RATE, RATE_STEPS = 0.05, 180  # a longer training takes a lower rate
FINAL_NOISE, OPTIMISM_NOISE = 0.4, 2.0  # on the inputs; columns chosen by chance look too clean
# Weight decay, over the rows. For classes it is 1, and more with about FEW_ROWS or fewer.
NUMBER_DECAY, SURVIVAL_DECAY, MOST_CLASS_DECAY, FEW_ROWS = 12.0, 20.0, 5.0, 200
# These bound the time that a very wide table takes.
WIDE, WIDTH_WHEN_WIDE, STEPS_WHEN_WIDE, MOST_PRODUCTS = 1500, 32, 200, 1.5e11

# Its calibration

STACKING_PRIOR = 15.0  # holds the stacking weights near their usual values when rows are few
LITTLE_OPTIMISM = 0.97  # if chance explains less than the rest, the quick selector isn't run
PROXY_FOLDS, PROXY_ROUNDS, PROXY_RIDGE, MOST_PROXY_INPUTS = 10, 5, 0.3, 200  # that selector's
LEAST_SHRINKAGE = 0.05  # so that rows are still ranked
SHRINKAGE_POWER = 1.5  # a logit falls faster than a correlation

# Without a target

COMPONENTS = 40  # or k if that is more. Fitting only these keeps chance correlations out
COMPONENT_ROWS, COMPONENT_CELLS = 20_000, 100_000_000  # of their sample, which bounds the memory
USUAL_RANGE = 6.0  # in standard deviations; a wider column is scaled by its range
NOISE_MARGIN = 3.0  # this many times a noise component's variance is taken off each component's
COLUMN_NOISE, ROWS_OF_NOISE = 0.05, 10.0  # the ridge: the first, plus the second over the rows
EXCHANGES = 2  # passes in which each column may give way to a better one; more change little
LARGEST_UNSUPERVISED = 100  # on the curve, as each size stores a weight for every column
ENOUGH_VARIANCE = 0.9  # of the curve's best, which always rises with k
FARTHEST = 10.0  # standard deviations, in the score, so that one wild value can't decide it
DECODER_ROWS, DECODER_CELLS = 100_000, 1_000_000_000  # more rows add only time
FREEDOM_COST = 1.4  # over 1, or among many outputs some would be fitted to chance
LEAST_KNOWN = 0.25  # an output's weights are divided by the share of its rows that aren't gaps
WORTH_A_NETWORK = 0.01  # of the variance, since a network multiplies the model's size

# Training at a fixed strength. The first four are the thesis's.

THESIS_HIDDEN, THESIS_BATCH_SIZE = (120,), 32
THESIS_SGD_RATE = 0.1
THESIS_ROW_THRESHOLD = 1e-4  # a row counts as zero when its norm over its length is less
THESIS_EPOCHS, THESIS_STEPS = 100, (2000, 12_000)  # it states none; rows wear down slowly
THESIS_ADAM_RATE = 3e-3
