"""The stages of a row, as flags to the row loops.

The compiled engine runs them all in one call. The Pyro engine stops before `NETWORK` and `TRAIN` to do
those itself, and a late label runs the last ones on a context that was put aside.
"""

PREPARE = 1  # Everything that the network reads.
NETWORK = 2  # Its forward pass.
PREDICT = 4  # The predictive distribution, from the network's outputs.
INTERVALS = 8  # Marginal quantiles, for the output alone.
SIMULATE = 16  # Replace the row's modelled values by a draw.
ADVANCE = 32  # Time passes: scaling, the carried state, and forgetting at the end of a block.
SCORE = 64  # Compare the prediction with what came.
LEARN = 128  # Update all but the network.
TRAIN = 256  # Update the network.
REPLAY = 512  # The tape is not this context's: run the network forward again before training.
REFRESH = 1024  # Python has changed the state: recompute what is derived from it.
APPLY = 2048  # Python has put a gradient on the tape: take the step.

READ = PREPARE | NETWORK | PREDICT  # Predict, and change nothing that was learned.
OBSERVE = READ | ADVANCE  # A row whose label is still to come.
LABEL = SCORE | LEARN | TRAIN  # That label, when it comes.
STEP = OBSERVE | LABEL  # A whole row.

# Entries of a state's `counters`: rows seen, the latest class plus 1 (0 for none), and the path being drawn.
ROW, LAST_LABEL, PATH = range(3)
