"""The whole state of a density model or a regressor."""

from typing import NamedTuple

from ..cusum import Detector
from ..features.clock import Clock
from ..features.cycle_finder import Finder
from ..features.extent import Extent
from ..features.scaling import Scaler
from ..features.totals import Totals
from ..features.wander import Wander
from ..forgetting import Forgetting
from ..network.rivals import Rivals
from ..network.state import Example, Network
from ..runtime.records import Array3, Ints, Ints2, Matrix, Singles3, Vector
from .counts import Counts
from .effects import Effects
from .linear import Linear
from .predictive import Chain, Predictive
from .recovery import Recovery
from .scored import ScoredRows
from .trail import Trail

RECENT = 64  # Rows whose predictions are kept for predictive checks. Each adds to every checkpoint.
# A line of output: these four, then the next six for each column. The monitor adds the three scores.
LOG_DENSITY, OBSERVED, ROW_SCORE, INCIDENT_SCORE, COLUMNS = range(5)
SURPRISE, MEDIAN, LOWER, UPPER, PIT, ERROR = range(6)
PER_COLUMN = 6
# A line of `Density.recent`.
RECENT_ROW, RECENT_VALUE, RECENT_LOCATION, RECENT_SCALE, RECENT_PLAIN, RECENT_FIELDS = range(6)
# Entries of `Density.traces`: a quick and a slow mean of |z| less its usual size; P(plain) - ½; the variance
# of a last value that was filled in; and the number of cycles in use.
FAST_SIZE, SLOW_SIZE, PLAIN, STALE, CYCLES = range(5)
LOWER_LIMIT, UPPER_LIMIT = range(2)  # Entries of `Density.limits` and of `Context.fence`.
WHEN_ROW, WHEN_TIME, WHEN_PHASES = range(3)  # Entries of `Context.when`: a phase for each cycle comes last.


class Context(NamedTuple):
    """All that is known of a row before its modelled values. A late target is learned from a copy."""

    when: Vector  # [2 + cycles] The row, its time, and its phase in each cycle.
    design: Matrix  # [columns, P+1] Regressors, with room for y.
    scales: Matrix  # [columns, 8] Each lane's predictive scale.
    clean: Vector  # [columns] The predictive variance had no regressor been guessed.
    leverage: Vector  # [columns] xᵀΛ⁻¹x, averaged over the lanes.
    usual: Vector  # [columns] The mean at this phase of the shortest cycle; NaN for none.
    noise: Vector  # [columns] The part of `clean` that no more data would remove.
    carried: Vector  # [columns] What a total is expected to have moved by before this row's increment.
    wandered: Vector  # [columns] The variogram's excess after a gap.
    widened: Vector  # [columns] The variance added for a gap, and for inputs that are new.
    fence: Matrix  # [columns, 2] The limits of any quantile or draw.
    codes: Vector  # [pools] Of the row's values.
    effect: Matrix  # [pools, columns] What each adds to the location.
    doubt: Matrix  # [pools, columns] And to the variance.
    without: Matrix  # [pools, columns] The location without it, and unfenced.
    carries: Matrix  # [rivals, state] Each rival's state before the window.
    example: Example
    predictive: Predictive


class DensityScratch(NamedTuple):
    chain: Chain
    trail: Trail
    beta: Vector  # [P] One column's coefficients.
    variances: Vector  # Of one head's outputs, due to its weights.
    kept: Vector  # [columns] Of the row just scored: its values within reach, or their predictions.
    scale: Vector  # Its conditional scales.
    plain: Vector  # The posterior probability of the plain normal.
    tail: Vector  # The two-sided tail probability; 0 for a zero that the column rests at.
    residual: Vector  # Under the detector's reference.
    feedback: Matrix  # [columns, 3] From `trail.feedback`, for the linear path.
    slowest: Vector  # [8] Weights that pick the slowest lane.
    quickest: Vector  # And a quick one.


class Density(NamedTuple):
    seed: int
    has_linear: bool
    late: bool  # A regressor: a missing target may still come, so it is not filled in.
    repeats: bool  # Whether each column's first component sits on its last value.
    counters: Ints  # Its entries are named in `runtime.stages`.
    modelled: Ints  # [columns] Their slots in the row.
    given: Ints  # The other slots.
    column_of: Ints  # [slots] The inverse of `modelled`.
    given_place: Ints  # [slots] And that of `given`.
    feed_table: Ints2  # The signals that the encoder reads.
    limits: Matrix  # [columns, 2] Bounds on intervals and draws; NaN for "0 until a negative value is seen".
    lowest: Vector  # [columns] The least of 0 and the values seen.
    residual: Vector  # [columns] The last z.
    traces: Matrix  # [columns, 5] Running summaries, named above.
    stretch: Vector  # [columns] What is added to the log scales of a mixture that has covered too little.
    recent: Array3  # [RECENT, columns, 5] Row, value, location, scale and plain.
    recent_mixture: Singles3  # [RECENT, columns, 3m] Its weights, means and standard deviations, in scales.
    scaler: Scaler
    extent: Extent
    totals: Totals
    counts: Counts
    wander: Wander
    recovery: Recovery
    effects: Effects
    clock: Clock
    finder: Finder
    linear: Linear
    network: Network
    forgetting: Forgetting
    rivals: Rivals
    detector: Detector
    context: Context
    scored: ScoredRows
    work: DensityScratch
