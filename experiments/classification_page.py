"""Writes the page of classification benchmarks. Its figures and verdicts all come from the results."""

from collections.abc import Sequence

import pandas as pd

OURS = "default"
PEERS = ("ARF-10", "ARF-100", "SRP-30", "SAM-kNN", "River ARF")
FORMATS = {"accuracy": "{:.2f}", "log_loss": "{:.3f}", "ece": "{:.3f}"}

METHOD = """\
# Classification benchmarks

The default `Classifier`, with one configuration for all streams, against the stream learners of River 0.27
and CapyMOA 0.15. These commands measure everything here and write this page:

```bash
python -m experiments.peers --data DIR            # hours; needs river, capymoa and Java 17
python -m experiments.classification --data DIR   # about a quarter of an hour on one core
```

- Each learner predicts a row and then learns it, over the first 50,000 rows of a stream. Every row is scored.
- Our figures are means over {seeds} seeds. The largest standard deviation of the default's accuracy over
  seeds is {spread:.2f} points. Each peer ran once, with its default settings apart from the number of trees.
- ARF is the adaptive random forest and SRP is streaming random patches; the number counts their trees. They
  and SAM-kNN are CapyMOA's. River ARF has ten trees.
- Trees give some rows no probability, so with C classes all log losses are of 0.99·p + 0.01/C, in nats a row.
- The best of each line is in bold. A dash means not measured.
- Our defaults were chosen on these same rows, and the peers' were not.
"""


def _table(scores: pd.DataFrame, measure: str) -> str:
    """Streams by methods, with a last line of means."""
    scores = pd.concat([scores, scores.mean(skipna=False).to_frame("mean").T])
    best, form = scores.max(axis=1) if measure == "accuracy" else scores.min(axis=1), FORMATS[measure].format
    lines = [["stream", *scores.columns], ["---", *["---:"] * scores.shape[1]]]
    for stream, line in scores.iterrows():
        cells = ["-" if pd.isna(value) else form(value) for value in line]
        lines.append([str(stream), *(f"**{c}**" if c == form(best[stream]) else c for c in cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _verdict(scores: pd.DataFrame, measure: str, others: str) -> str:
    """Where we are ahead of all the other columns, and by name where we are not."""
    sign, form = 1 if measure == "accuracy" else -1, FORMATS[measure].format
    rivals = sign * scores.drop(columns=OURS).dropna(how="all")
    if rivals.empty:
        return f"No {others} has been measured here."
    losses = [
        f"{line.idxmax()} on {stream} ({form(sign * line.max())} against {form(scores[OURS][stream])})"
        for stream, line in rivals.iterrows()
        if line.max() >= sign * scores[OURS][stream]
    ]
    verdict = (
        f"The default beats every measured {others} on {len(rivals) - len(losses)} of {len(rivals)} streams."
    )
    if losses:
        verdict += f" As good or better: {'; '.join(losses)}."
    if missing := list(rivals.columns[rivals.isna().all()]):
        verdict += f" Not measured: {', '.join(missing)}."
    return verdict


def write(ours: pd.DataFrame, peers: pd.DataFrame, baselines: Sequence[str]) -> str:
    results = pd.concat([ours, peers]).assign(accuracy=lambda table: 100 * table.accuracy)
    streams = list(ours.stream.unique())
    variants = [method for method in ours.method.unique() if method not in baselines]

    def pick(protocol: str, measure: str, methods: Sequence[str]) -> pd.DataFrame:
        table = results[results.protocol == protocol].pivot_table(measure, "stream", "method")
        return table.reindex(index=streams, columns=methods)

    def against(protocol: str, measure: str, methods: Sequence[str] = PEERS, others: str = "peer") -> str:
        scores = pick(protocol, measure, [OURS, *methods])
        return f"{_table(scores, measure)}\n\n{_verdict(scores, measure, others)}"

    spread = 100 * ours[ours.method == OURS].groupby(["protocol", "stream"]).accuracy.std().max()
    alma, ece = pick("plain", "accuracy", ["ALMA"]).ALMA.dropna(), pick("plain", "ece", [OURS])[OURS]
    sections = [
        METHOD.format(seeds=ours.seed.nunique(), spread=spread),
        "## Streams in their own order\n\n### Accuracy, %",
        against("plain", "accuracy"),
        *(f"River's linear ALMA classifier scores {value:.2f} on {name}." for name, value in alma.items()),
        "### Log loss",
        against("plain", "log_loss"),
        "### Expected calibration error",
        f"Over ten bins. The default's is 0.03 or less on {(ece <= 0.03).sum()} of {len(ece)} streams.",
        against("plain", "ece"),
        "## What the labels alone give away",
        "Some streams repeat or cycle through their classes. These baselines never see a feature: they "
        "predict the last label, the commonest one, or the one that has most often followed the last. "
        "Accuracy, %:",
        against("plain", "accuracy", baselines, "baseline"),
        "## Rows shuffled within blocks of 50",
        "Shuffling keeps the drift and takes most of the order of the labels away. All learners get the same "
        "order. Accuracy, %, and then log loss:",
        against("shuffled", "accuracy", [*PEERS, "transitions"], "rival"),
        against("shuffled", "log_loss"),
        "## Labels 100 rows late",
        "A row's label is learned once the row 100 later has been predicted. Accuracy, %, then log loss:",
        against("delayed", "accuracy", [*PEERS, "transitions"], "rival"),
        against("delayed", "log_loss"),
        "## What each part earns",
        "The first variants leave out one of the [experts](classification.md#the-model), or all but the "
        "network. The last three replace learned forgetting in every part. Accuracy, %, and then log loss:",
        _table(pick("plain", "accuracy", variants), "accuracy"),
        _table(pick("plain", "log_loss", variants), "log_loss"),
    ]
    return "\n\n".join(section.strip() for section in sections) + "\n"
