"""What format 1 left unsaid of an estimator's arrays: their meaning, and in packed form their shapes.

It describes the release that wrote that format. Its numbers are that release's, and never follow a default.
"""

from collections.abc import Mapping, Sequence
from typing import Any

ESTIMATORS = "Classifier", "DensityEstimator", "Regressor"
Shapes = dict[str, tuple[int, ...]]
_SIDE = (
    *("quick size", "slow size", "last z", "last size", "distance to the last value", "level"),
    *("quick location", "slow location", "quick scale", "slow scale", "repeated", "scale over step"),
    *("z of the column before", "size of the columns before", "z of a repeat"),
)
_OPINIONS = (
    *(f"memory: {span}, {width}" for span in ("32", "128", "512", "all") for width in ("wide", "narrow")),
    *("labels: quick frequency", "labels: middling frequency", "labels: slow frequency"),
    *("labels: transition", "labels: last", "labels: run", "labels: absence", "memory: average"),
    *("linear: slow", "linear: slow, levelled", "network: posterior", "network: posterior, levelled"),
    *("network: density", "network: prior", "linear: quick", "memory: returning class"),
)
_DENSITY_GAMMAS = {"linear": [2.0, 5.0, 12.0, 30.0, 80.0, 250.0, 1e3, 1e4], "forgetting": [150.0, 600.0]}
_CLASS_GAMMAS = {
    "forgetting": [10.0, 40.0, 150.0, 600.0],
    "experts.logistic.slow.forgetting": [30.0, 100.0],
    "experts.logistic.quick.forgetting": [5.0, 15.0],
    "experts.combiner.theta.forgetting": [40.0, 150.0, 600.0],
}


def padded(size: int) -> int:
    return -(-size // 8) * 8


def under(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{path}": shape for path, shape in shapes.items()}


def alike(names: str, *shape: int) -> Shapes:
    return dict.fromkeys(names.split(), shape)


class Format1:
    """One estimator's sizes. `state` is the length of its recurrent state, which a user's cell may choose."""

    def __init__(self, kind: str, settings: Mapping[str, Any], parts: Sequence[Any], state: int) -> None:
        self.settings, self.state, self.labelled = settings, state, kind == "Classifier"
        self.published, timed, counted = (
            settings["published"],
            settings["time"] is not None,
            settings["period"],
        )
        self.roles = [role for role, *_ in parts]
        self.slots = [role for role in self.roles if role != "class"]
        self.modelled = [i for i, role in enumerate(self.slots) if role == "modelled"]
        self.classes = len(self.roles) - len(self.slots)
        self.seeks_cycle = not (timed or counted or self.published or self.labelled)
        self.cycles = [288, 672] * timed + (
            [counted] if counted else [400, 400] * self.seeks_cycle
        )  # Phases.
        self.side = list(_SIDE) if settings["head"] == "columns" and not self.labelled else []
        has_linear = not (self.published or self.labelled)
        self.regressors = [self._regressors(j) for j in range(len(self.modelled) * has_linear)]
        self.design = 1 + max(map(len, self.regressors), default=0)
        experts = () if self.published else settings["experts"]
        self.remembers = "memory" in experts and settings["memory"] > 0
        self.stored, self.regressed = (
            len(self.slots) * self.remembers,
            len(self.slots) * ("linear" in experts),
        )

    def _regressors(self, j: int) -> list[str]:
        own = self.modelled[j]
        names = ["one 0", f"level {own}", f"step {own}"]
        names += [f"{kind} {c}" for c in range(len(self.cycles)) for kind in ("usual move", "shortfall")]
        parents = self.modelled[max(j - 7, 0) : j]
        later = self.modelled[j + 1 : j + 8 - len(parents)]
        given = [i for i, role in enumerate(self.slots) if role != "modelled"][:64]
        lagged = [i for i in given if self.slots[i] == "given"][:14]
        for i in sorted([*parents, *later, *given]):
            names += [f"move {i}"] * (i in parents) + [f"given {i}"] * (i in given)
            names += [f"level {i}"] * (i not in given or i in lagged)
        return names

    def feed(self) -> list[str]:
        names = [f"{kind} {c}" for c in range(len(self.cycles)) for kind in ("sine", "cosine")]
        slot = column = label = 0
        for role in self.roles:
            if role == "class":
                names += [f"last label {label}"] * (not self.published)
            elif role == "modelled":
                names += [f"scaled last {slot}"] + [f"residual {column}"] * bool(self.regressors)
            else:
                names.append(f"scaled given {slot}")
            slot, column, label = (
                slot + (role != "class"),
                column + (role == "modelled"),
                label + (role == "class"),
            )
        return names

    def legend(self) -> dict[str, Any]:
        own = {"opinions": list(_OPINIONS)} if self.labelled else {"regressors": self.regressors}
        gammas = _CLASS_GAMMAS if self.labelled else _DENSITY_GAMMAS
        return {"gammas": gammas, "feed": self.feed(), "side": self.side, **own}

    def example_shapes(self) -> Shapes:
        rows = self.settings["likelihood_length"], len(self.modelled)
        inputs = {"carry": (self.state,), "feed": (self.settings["window"], len(self.feed()))}
        return inputs | alike("z seen floor", *rows) | {"side": (*rows, len(self.side)), "label": rows[:1]}

    def context_shapes(self) -> Shapes:
        """In the order in which a context held them."""
        example, d, m = (
            under("example", self.example_shapes()),
            len(self.modelled),
            self.settings["components"],
        )
        if self.labelled:
            opinions = {
                "x": (self.stored,),
                **alike("found.slot found.label found.distance", 2, 32),
                "found.serial": (1,),
                "slow": (padded(1 + 3 * self.regressed),),
                "quick": (padded(1 + self.regressed),),
                "order": (3,),
                "features": (self.classes, 24),
                "sizes": (2,),
            }
            return {"when": (2,), "proba": (self.classes,), **example, **under("opinions", opinions)}
        predictive = {
            **alike("location scale floor reach warm plain last", d),
            "slope": (d, 7),
            "epistemic": (d,),
            "mixture": (d, 4, m),
            "tilt": (d, 3, 3, m),
            "turn": (1,),
            "coupling": (m * (self.settings["head"] in (None, "full")), d, d),
        }
        linear = {"design": (d, padded(self.design)), "scales": (d, 8), **alike("clean leverage usual", d)}
        return {"when": (2 + len(self.cycles),), **linear, **example, **under("predictive", predictive)}
