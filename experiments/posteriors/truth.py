"""The exact means and spreads of each case: found once, and kept among the results."""

from pathlib import Path

import pandas as pd

from . import groups, models, quadrature, state
from .cases import Case
from .nuts import nuts

KEPT = Path(__file__).parent.parent / "results" / "posteriors_truth.csv"
QUADRATURES = {
    models.linear: quadrature.linear,
    models.centred: quadrature.hierarchy,
    models.non_centred: quadrature.hierarchy,
    groups.centred: groups.quadrature,
    groups.non_centred: groups.quadrature,
    state.local_level: state.kalman,
    state.volatility: state.grid_filter,
    state.fading_effect: state.plain_filter,
}


def truth(name: str, case: Case, afresh: bool = False) -> pd.DataFrame:
    """The kept table of this case. If there is none, or `afresh`, it is found and kept."""
    kept = dict(iter(pd.read_csv(KEPT, index_col="value").groupby("case"))) if KEPT.exists() else {}
    if afresh or name not in kept:
        kept[name] = _find(case).assign(case=name)
        table = pd.concat(kept[key] for key in sorted(kept)).reset_index(names="value")
        columns = ["case", "value", "mean", "sd", "method", "effective"]
        table.reindex(columns=columns).to_csv(KEPT, index=False, float_format="%.7g")
    return kept[name][["mean", "sd"]]


def _find(case: Case) -> pd.DataFrame:
    if case.model in QUADRATURES and case.rho == 1:
        return QUADRATURES[case.model](*case.rows).assign(method="quadrature")
    return nuts(case).assign(method="NUTS")
