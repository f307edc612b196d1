"""The driver's side: check the columns, and put `Step` into a query."""

import copy
from collections.abc import Iterator
from typing import Any

import pandas as pd

try:
    from pyspark.sql import Column, DataFrame, functions, types
except ImportError as error:
    raise ImportError("bayes_rrnade.spark needs PySpark: pip install 'bayes-rrnade[spark]'") from error

from ..errors import InputError
from ..estimators.base import Estimator
from ..estimators.classifier import Classifier
from ..estimators.supervised import Supervised
from .step import LEADING, Step

_NUMBERS = (types.NumericType, types.BooleanType)
_TIMES = (types.TimestampType, types.TimestampNTZType, types.DateType)
_NO_ZONE = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
# SQL from each type of sequence to a whole number, and back.
_COUNTS = {
    "timestamp": ("unix_micros({})", "timestamp_micros({})"),
    "timestamp_ntz": (  # `timestampdiff` would read it in the session's zone, which skips an hour.
        f"bigint(cast({{}} - {_NO_ZONE} as decimal(18, 6)) * 1000000)",
        f"timestampadd(MICROSECOND, {{}}, {_NO_ZONE})",
    ),
    "date": ("bigint(unix_date({}))", "date_from_unix_date(int({}))"),
}


def run(frame: DataFrame, model: Estimator, *, key: str, sequence: str, y: str | None = None) -> DataFrame:
    """Predict, then learn, each key's rows in order, with a model for each key.

    Args:
        frame: A streaming or a batch DataFrame. Every column not named here is a feature.
        model: Each key starts as a copy of it.
        key: The column, of text or whole numbers, that says which stream a row belongs to.
        sequence: The column, of whole numbers or times, that orders a key's rows. It may be the `time`.
        y: The column of labels or targets, for a `Classifier` or a `Regressor`.

    Returns:
        A line for each row: its key and sequence; its `status`, which is "learned", "late", "repeated" or
        "invalid"; if it was learned, the model's outputs and `events`; and the key's counts of `late_rows`
        and `repeated_rows` so far. Write a stream in append mode.
    """
    kinds = {field.name: field.dataType for field in frame.schema}
    features = _features(kinds, model, key, sequence, y)
    if isinstance(model, Classifier) and not all(isinstance(label, str) for label in model.classes):
        raise InputError(
            "Spark's labels are learned as text, so a model that has classes must have them as text"
        )
    numbers = [name for name in features if isinstance(kinds[name], _NUMBERS)]
    copy.deepcopy(model)._check_names([*features, key, sequence])
    step = Step(model, features, numbers)
    outputs = list(step.columns)[2:]
    if taken := {key.lower(), sequence.lower()} & {name.lower() for name in outputs}:
        raise InputError(f"column {taken.pop()!r} has the name of an output: rename it")

    to_count, from_count = _COUNTS.get(kinds[sequence].simpleString(), ("bigint({})", "{}"))
    count = functions.expr(to_count.format(_quoted(sequence)))
    leading = [
        _column(key).cast("string"),
        functions.coalesce(count, functions.lit(0)),  # With one null, pandas would round them all to floats.
        count.isNotNull() & _column(key).isNotNull(),
    ]
    rest = [_column(name).cast("double") if name in numbers else _column(name) for name in features]
    if y is not None:
        rest.append(_label(y, kinds[y]) if isinstance(model, Classifier) else _column(y).cast("double"))
    lines = _apply(frame.select(*leading, *rest).toDF(*LEADING, *(f"x{i}" for i in range(len(rest)))), step)

    columns = {name: functions.col(f"c{i}") for i, name in enumerate(step.columns)}
    columns |= {name: columns[name].cast(kind) for name, kind in step.outputs.items()}
    if isinstance(model, Classifier) and y is not None:
        columns["prediction"] = columns["prediction"].cast(kinds[y])
        columns["probabilities"] = functions.from_json(columns["probabilities"], "map<string, double>")
    order = functions.when(columns["status"] != "invalid", functions.expr(from_count.format("c1")))
    return lines.select(
        columns["key"].cast(kinds[key]).alias(key),
        order.cast(kinds[sequence]).alias(sequence),
        *(columns[name].alias(name) for name in outputs),
    )


def _apply(rows: DataFrame, step: Step) -> DataFrame:
    schema = ", ".join(f"c{i} {kind}" for i, kind in enumerate(step.columns.values()))

    def whole(rows: pd.DataFrame) -> pd.DataFrame:
        return step(rows, None)[0]

    def micro_batch(_: Any, chunks: Any, state: Any) -> Iterator[pd.DataFrame]:
        lines, saved = step(pd.concat(chunks, ignore_index=True), state.get[0] if state.exists else None)
        if saved:
            state.update((saved,))
        yield lines

    groups = rows.groupBy("key")
    if rows.isStreaming:
        return groups.applyInPandasWithState(micro_batch, schema, "checkpoint binary", "append", "NoTimeout")
    return groups.applyInPandas(whole, schema)


def _label(name: str, kind: types.DataType) -> Column:
    """As text. A NaN is missing, and -0.0 is the class 0.0, as both are outside Spark."""
    label = _column(name)
    if isinstance(kind, types.FloatType | types.DoubleType):
        label = functions.when(~functions.isnan(label), label + functions.lit(0).cast(kind))
    return label.cast("string")


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _column(name: str) -> Column:
    return functions.col(_quoted(name))


def _features(kinds: dict[str, Any], model: Estimator, key: str, sequence: str, y: str | None) -> list[str]:
    """Refuses now whatever would stop the query later."""
    if not isinstance(model, Estimator):
        raise InputError(f"model must be an estimator, such as DensityEstimator(), not {model!r}")
    if isinstance(model, Supervised) != (y is not None):
        raise InputError(f"a {type(model).__name__} {'needs a' if y is None else 'takes no'} y")

    def require(name: Any, allowed: tuple[type, ...], what: str) -> None:
        if name not in kinds:
            raise InputError(f"there is no column {name!r}; the columns are {list(kinds)}")
        if not isinstance(kinds[name], allowed):
            raise InputError(f"column {name!r} is of type {kinds[name].simpleString()}, but {what}")

    time, plain = model.settings.time, (*_NUMBERS, types.StringType)
    require(key, (types.StringType, types.IntegralType), "a key must be text or a whole number")
    require(sequence, (types.IntegralType, *_TIMES), "a sequence must be a whole number or a time")
    if len({key, sequence, y}) < 3 or (time is not None and time in (key, y)):
        raise InputError(
            "key, sequence and y must be different columns, and only the sequence may be the time"
        )
    if y is not None and isinstance(model, Classifier):
        require(y, plain, "a label must be text, a number or a boolean")
    elif y is not None:
        require(y, _NUMBERS, "a target must be a number")
    if time is not None:
        require(time, (types.NumericType, *_TIMES), "the time must be a timestamp, a date or seconds")
    features = [name for name in kinds if name == time or name not in (key, sequence, y)]
    for name in features:
        if name != time:
            require(name, plain, "a feature must be a number or text: drop it or cast it")
    return features
