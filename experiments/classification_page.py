"""Writes the page of classification benchmarks. Its figures and verdicts all come from the results."""

from collections.abc import Sequence

import pandas as pd

from .markdown import markdown

OURS = "default"
PEERS = ("ARF-10", "ARF-100", "SRP-30", "SAM-kNN", "River ARF")
RIVALS = (*PEERS, "transitions")
FORMATS = {"accuracy": "{:.2f}", "log_loss": "{:.3f}", "ece": "{:.3f}"}

METHOD = """\
# Classification benchmarks

The default `Classifier` against the stream learners of River 0.27 and CapyMOA 0.15. These commands write this
page, and each stream's figures into `experiments/results/`:

```bash
python -m experiments.peers --data DATA           # hours; needs river, capymoa and Java 17
python -m experiments.classification --data DATA  # about a quarter of an hour on one core
```

- Each of a stream's first 50,000 rows is predicted, scored and then learned.
- Our figures are means over {seeds} seeds, whose accuracies have a standard deviation of at most {spread:.2f}
  points. Each peer ran once, at its defaults apart from the number of trees.
- ARF is the adaptive random forest and SRP is streaming random patches; the number counts their trees. They
  and SAM-kNN are CapyMOA's. River ARF has ten trees. *Transitions* sees no feature: it predicts the label
  that has most often followed the last.
- Trees give some rows no probability, so with C classes all log losses are of 0.99·p + 0.01/C, in nats a row.
- **Our defaults were chosen on these same rows, and the peers' were not.**
"""
# Name: protocol, measure and rivals.
MEANS = {
    "log loss": ("plain", "log_loss", PEERS),
    "calibration error": ("plain", "ece", PEERS),
    "accuracy, shuffled": ("shuffled", "accuracy", RIVALS),
    "log loss, shuffled": ("shuffled", "log_loss", PEERS),
    "accuracy, late": ("delayed", "accuracy", RIVALS),
    "log loss, late": ("delayed", "log_loss", PEERS),
}


def _cells(scores: pd.Series, measure: str) -> pd.Series:
    """As text, with the best in bold."""
    form = FORMATS[measure].format
    best, cells = form(scores.max() if measure == "accuracy" else scores.min()), scores.dropna().map(form)
    return cells.mask(cells == best, f"**{best}**")


def _table(lines: dict[str, pd.Series], corner: str) -> str:
    table = pd.DataFrame(lines, [OURS, *RIVALS], dtype=object).T
    return markdown(table.fillna("-").reset_index(names=corner))


def _losses(scores: pd.DataFrame, measure: str) -> str:
    """By name, where another column is as good as ours or better."""
    sign, form = 1 if measure == "accuracy" else -1, FORMATS[measure].format
    return "; ".join(
        f"{line.idxmax()} on {stream} ({form(sign * line.max())} against {form(scores[OURS][stream])})"
        for stream, line in (sign * scores.drop(columns=OURS)).iterrows()
        if line.max() >= sign * scores[OURS][stream]
    )


def _parts(accuracy: pd.DataFrame, log_loss: pd.DataFrame) -> str:
    lost = accuracy.rsub(accuracy[OURS], axis=0)
    table = {
        "accuracy": accuracy.mean().map(FORMATS["accuracy"].format),
        "log loss": log_loss.mean().map(FORMATS["log_loss"].format),
        "most accuracy lost": (lost.max().map("{:.2f} on ".format) + lost.idxmax()).drop(OURS),
    }
    return markdown(pd.DataFrame(table, accuracy.columns).fillna("").reset_index(names="variant"))


def write(ours: pd.DataFrame, peers: pd.DataFrame, baselines: Sequence[str]) -> str:
    results = pd.concat([ours, peers]).assign(accuracy=lambda table: 100 * table.accuracy)
    streams = list(ours.stream.unique())
    variants = [method for method in ours.method.unique() if method not in (OURS, *baselines)]

    def pick(protocol: str, measure: str, methods: Sequence[str]) -> pd.DataFrame:
        table = results[results.protocol == protocol].pivot_table(measure, "stream", "method")
        return table.reindex(index=streams, columns=[OURS, *methods])

    spread = 100 * ours[ours.method == OURS].groupby(["protocol", "stream"]).accuracy.std().max()
    accuracy, alma = pick("plain", "accuracy", RIVALS), pick("plain", "accuracy", ["ALMA"]).ALMA.dropna()
    accuracy.loc["mean"] = accuracy.mean(skipna=False)
    means = {name: _cells(pick(*what).mean(skipna=False), what[1]) for name, what in MEANS.items()}
    losses = {name: _losses(pick(*what), what[1]) for name, what in MEANS.items()}
    sections = [
        METHOD.format(seeds=ours.seed.nunique(), spread=spread),
        "## Accuracy, %",
        _table({str(name): _cells(line, "accuracy") for name, line in accuracy.iterrows()}, "stream"),
        *(f"River's linear ALMA classifier scores {value:.2f} on {name}." for name, value in alma.items()),
        "## Means over the streams",
        "The calibration error is the expected one, over ten bins. *Shuffled* rows change places within "
        "blocks of 50, which keeps the drift and takes most of the labels' order away. A *late* label comes "
        "after 100 more rows.",
        _table(means, "measure"),
        "The default leads on every single stream too, except for these:",
        "\n".join(f"- {name.capitalize()}: {text}." for name, text in losses.items() if text),
        "## What each part earns",
        "Means without one of the [experts](classification.md#the-model), or with a fixed forgetting in "
        "every part:",
        _parts(pick("plain", "accuracy", variants), pick("plain", "log_loss", variants)),
    ]
    return "\n\n".join(section.strip() for section in sections) + "\n"
