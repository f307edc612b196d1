"""Frames of polars and of Arrow give the numbers that those of pandas give."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bayes_rrnade import (
    Classifier,
    DensityEstimator,
    InputError,
    Keyed,
    Regressor,
    backtest,
    compare,
    select,
    write_report,
)
from bayes_rrnade.conjugate import LinearRegression
from bayes_rrnade.frames import to_numpy

pl = pytest.importorskip("polars")

ROWS = 120
RNG = np.random.default_rng(0)


def holed(values, every):
    return [None if i % every == 3 else value for i, value in enumerate(values)]


TIMES = pd.date_range(end="2024-03-31 01:00", periods=ROWS, freq="h", tz="Europe/Berlin")
FLOW, COUNT = holed(RNG.normal(size=ROWS).tolist(), 7), holed(RNG.integers(9, size=ROWS).tolist(), 11)
OPEN, KIND = holed((RNG.random(ROWS) < 0.5).tolist(), 13), holed(RNG.choice(["x", "y"], ROWS).tolist(), 17)
CENTS = holed(RNG.integers(9999, size=ROWS).tolist(), 19)
PLAIN = pd.DataFrame(
    {
        "at": TIMES,
        "flow": np.array(FLOW, float),
        "count": pd.array(COUNT, "Int64"),
        "open": pd.array(OPEN, "boolean"),
        "kind": KIND,
        "price": np.array(CENTS, float) / 1000,
    }
)
TABLE = pa.table(
    {
        "at": pa.array(TIMES),
        "flow": FLOW,
        "count": COUNT,
        "open": OPEN,
        "kind": pa.array(KIND).dictionary_encode(),
        "price": pa.array([c if c is None else Decimal(c) / 1000 for c in CENTS], pa.decimal128(9, 3)),
    }
)
POLARS = pl.from_arrow(TABLE)
FORMS = {
    "polars": lambda: POLARS,
    "lazy": lambda: POLARS.lazy().with_columns(pl.col("kind").cast(pl.Enum(["y", "x"]))),
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(50),
    "series": lambda: POLARS.to_dict(),
    "pandas on arrow": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_type_of_column_is_read_as_in_pandas(form):
    ours, theirs = (DensityEstimator(time="at", inputs=["open"]) for _ in range(2))
    pd.testing.assert_frame_equal(theirs.run(FORMS[form]()).rows, ours.run(PLAIN).rows, check_exact=True)
    assert theirs.columns == ["count", "flow", "price"]
    assert theirs.forecast(2, paths=5).median().index[0] == pd.Timestamp("2024-03-31 03:00")
    pd.testing.assert_frame_equal(theirs.assess(FORMS[form]()), ours.assess(PLAIN))


@pytest.mark.parametrize("arrow", [False, True])
def test_dates_are_times(arrow):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(i) for i in range(20)]
    frame, model = pl.DataFrame({"day": days, "x": np.arange(20.0)}), DensityEstimator(time="day")
    model.run(frame.to_pandas(use_pyarrow_extension_array=True) if arrow else frame)
    assert model.forecast(1, paths=5).median().index.tolist() == [pd.Timestamp("2024-01-21")]


@pytest.mark.parametrize(
    ("kind", "y"), [(Classifier, "count"), (Classifier, "open"), (Classifier, "kind"), (Regressor, "price")]
)
def test_labels_keep_their_type_beside_a_null(kind, y):
    expected = kind(time="at").run(PLAIN, y).rows
    for given in ((POLARS.lazy(), y), (POLARS.drop(y), POLARS[y]), (POLARS.drop(y), TABLE[y].chunk(0))):
        pd.testing.assert_frame_equal(kind(time="at").run(*given).rows, expected, check_exact=True)


def test_integers_of_128_bits_are_read_if_they_fit():
    frame = pl.DataFrame({"shop": [2**62 + 1, 2**62], "sold": [3, None]}).cast(pl.Int128)
    fleet = Keyed(DensityEstimator(), "shop")
    assert fleet.run(frame).rows["observed"].tolist() == [1, 0]
    assert fleet.keys() == [2**62 + 1, 2**62]


def test_decimals_serve_as_keys_labels_codes_and_seconds():
    big = 2**60
    columns = {"id": [big, big + 1] * 2, "y": [1, 2, 2, 1], "code": [7, 8, 7, 8], "at": [0, 0, 60, 60]}
    fleets = [Keyed(Classifier(time="at", categories=["code"]), "id") for _ in range(2)]
    rows = fleets[0].run(pl.DataFrame(columns).cast(pl.Decimal(30, 1)), "y").rows
    expected = fleets[1].run(pd.DataFrame(columns), "y").rows
    pd.testing.assert_frame_equal(rows.drop(columns="key"), expected.drop(columns="key"))
    assert fleets[0].keys() == [big, big + 1]


def test_keys_and_known_inputs():
    ours, theirs = (Keyed(Regressor(time="at"), "pump") for _ in range(2))
    plain = PLAIN.assign(pump=np.arange(ROWS) % 2)
    other = POLARS.with_columns(pump=np.arange(ROWS) % 2)
    expected = ours.run(plain[:100], "flow").rows
    pd.testing.assert_frame_equal(theirs.run(other[:100].lazy(), "flow").rows, expected)
    np.testing.assert_array_equal(
        theirs.forecast(1, 3, other[100:].drop("flow"), paths=5).paths,
        ours.forecast(1, 3, plain[100:].drop(columns="flow"), paths=5).paths,
    )


def test_the_functions_take_them_whole_or_in_chunks(tmp_path):
    plain, other, options = PLAIN[["at", "flow"]], POLARS["at", "flow"], {"time": "at", "origins": 1}
    expected = backtest(plain, 2, **options).table
    for given in (other.lazy(), other.iter_slices(50), other.to_arrow().to_reader(50)):
        pd.testing.assert_frame_equal(backtest(given, 2, **options).table, expected)
    ours, theirs = (
        compare(frame, label=y, time="at", grid=[0.9]).table["log_loss"]
        for frame, y in ((plain, PLAIN["open"]), (other, POLARS["open"]))
    )
    pd.testing.assert_series_equal(theirs, ours)
    ours, theirs = (select([Regressor(time="at")], frame, "flow", rows=50) for frame in (plain, other))
    assert theirs.scores.equals(ours.scores)
    write_report(tmp_path / "page", DensityEstimator(time="at").run(other), other.lazy(), time="at")
    assert "flow" in (tmp_path / "page").read_text("utf-8")


def test_batches_are_arrays_with_nan_for_a_null():
    columns = ["count", "open", "price"]
    expected = PLAIN[columns].to_numpy(float, na_value=np.nan)
    np.testing.assert_array_equal(to_numpy(POLARS.lazy().select(columns)), expected, strict=True)
    np.testing.assert_array_equal(to_numpy(pl.Series([1, 2])), np.array([1, 2]), strict=True)
    full, ours, theirs = POLARS.drop_nulls(), LinearRegression(2), LinearRegression(2)
    plain = PLAIN.dropna()
    ours.update(plain[columns[:2]].astype(float), plain["price"])
    theirs.update(full.lazy().select(columns[:2]), full["price"])
    assert theirs.posterior(2)["weights"].tolist() == ours.posterior(2)["weights"].tolist()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (lambda: pl.DataFrame({"x": [[1.0]]}), "column 'x' holds a"),
        (lambda: pl.DataFrame({"x": [2**70]}, {"x": pl.Int128}), "column 'x'"),
        (lambda: pl.LazyFrame({"x": [1.0]}).select("y"), "cannot read the LazyFrame"),
        (lambda: pa.table([[1.0], [2.0]], names=["x", "x"]), "'x'"),
    ],
)
def test_a_frame_that_cannot_be_used_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        DensityEstimator().run(frame())
