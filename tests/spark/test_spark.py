import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("pyspark")
if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    pytest.skip("Spark needs Java", allow_module_level=True)

from pyspark.sql import SparkSession

import bayes_rrnade
from bayes_rrnade import CheckpointError, Classifier, DensityEstimator, InputError, Regressor, load
from bayes_rrnade.spark import run
from bayes_rrnade.spark.step import Step

pytestmark = pytest.mark.filterwarnings(
    "ignore:The copy keyword", "ignore:PySpark does not yet fully support"
)
KEYS, ROWS = 200, 45


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(Path(bayes_rrnade.__file__).parent.parent), prepend=os.pathsep)
        options = {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.execution.arrow.maxRecordsPerBatch": "100",  # So that keys come in several chunks.
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        }
        session = SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
        yield session
        session.stop()


def readings(keys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"pump": np.repeat(np.arange(keys), ROWS), "n": np.tile(np.arange(ROWS) * 2, keys)})
    frame["flow"] = frame["pump"] + rng.normal(size=len(frame))
    frame["temp.C"] = np.where(rng.random(len(frame)) < 0.05, np.nan, rng.normal(20, 2, len(frame)))
    return frame


def test_a_stream_that_stops_and_restarts_equals_a_plain_loop(spark, tmp_path):
    frame = readings(KEYS)
    frame.loc[ROWS - 1, "flow"] = 1e6
    batches = [batch for _, batch in frame.groupby(frame["n"] // 30)]
    seen_before, twice, missed = (
        frame[frame["n"] == 4][:7],
        batches[1][:3],
        frame[frame["n"] == 6][:5].assign(n=7),
    )
    batches[1] = pd.concat([batches[1], twice, missed])
    batches[2] = pd.concat([batches[2], seen_before])
    (source := tmp_path / "in").mkdir()

    def arrive_and_run(*numbers):
        for i in numbers:
            batches[i].sample(frac=1, random_state=i).to_parquet(source / f"{i}.parquet", index=False)
            os.utime(source / f"{i}.parquet", (1e9 + i, 1e9 + i))
        reader = spark.readStream.schema("pump long, n long, flow double, `temp.C` double")
        stream = reader.option("maxFilesPerTrigger", 1).parquet(str(source))
        writer = run(stream, DensityEstimator(), key="pump", sequence="n").writeStream
        query = writer.option("checkpointLocation", str(tmp_path / "state")).start(str(tmp_path / "out"))
        query.processAllAvailable()
        query.stop()
        return [progress["batchId"] for progress in query.recentProgress if progress["numInputRows"]]

    assert arrive_and_run(0, 1) == [0, 1]
    assert arrive_and_run(2) == [2]

    out = spark.read.parquet(str(tmp_path / "out")).toPandas().sort_values(["pump", "n"])
    assert out["status"].value_counts().to_dict() == {"learned": KEYS * ROWS, "repeated": 10, "late": 5}
    assert out.groupby("pump")[["repeated_rows", "late_rows"]].max().sum().tolist() == [10, 5]
    assert out.loc[out["status"] != "learned", "log_density"].isna().all()
    learned, models = out[out["status"] == "learned"], [DensityEstimator() for _ in range(KEYS)]
    results = [models[pump].run(rows[["flow", "temp.C"]]) for pump, rows in frame.groupby("pump")]
    expected = pd.concat(result.rows for result in results)
    np.testing.assert_array_equal(learned[expected.columns].to_numpy(float), expected.to_numpy(float))
    events = [event for text in learned["events"].dropna() for event in json.loads(text)]
    assert events == [event for result in results for event in result.events]

    state = spark.read.format("statestore").load(str(tmp_path / "state")).where("key.key = '7'")
    (tmp_path / "seven").write_bytes(state.select("value.groupState.checkpoint").first()[0])
    assert load(tmp_path / "seven").log_prob_one({"flow": 7}) == models[7].log_prob_one({"flow": 7})


@pytest.mark.parametrize(("kind", "zone"), [(Classifier, "UTC"), (Regressor, None)])
def test_a_batch_with_labels_ordered_by_time(spark, tmp_path, kind, zone):
    frame = readings(4)
    frame["at"] = pd.to_datetime(frame.pop("n"), unit="h", origin="2024-01-01").dt.tz_localize(zone)
    frame["y"] = (frame["flow"] > frame["pump"]).astype("Int64").mask(frame.index % 9 == 5)
    frame["pump"], frame["shift"] = "p" + frame["pump"].astype(str), np.where(frame.index % 3, "day", "night")
    spoilt = pd.concat([frame, frame[:1].assign(pump=None), frame[:1].assign(at=frame["at"].shift()[:1])])
    spoilt.sample(frac=1, random_state=0).to_parquet(tmp_path / "in", index=False, coerce_timestamps="us")

    lines = run(spark.read.parquet(str(tmp_path / "in")), kind(time="at"), key="pump", sequence="at", y="y")
    out = lines.toPandas()
    assert out["status"].value_counts().to_dict() == {"learned": len(frame), "invalid": 2}
    learned = out[out["status"] == "learned"].sort_values(["pump", "at"])
    assert learned["at"].tolist() == frame["at"].dt.tz_localize(None).tolist()
    expected = bayes_rrnade.Keyed(kind(time="at"), "pump").run(frame, "y").rows
    np.testing.assert_array_equal(learned["prediction"].astype(float), expected["prediction"].astype(float))
    if kind is Classifier:
        assert [p.get("1", 0.0) for p in learned["probabilities"]] == expected["p_1"].tolist()


@pytest.mark.parametrize(
    ("schema", "model", "message"),
    [
        ("k string, x double", DensityEstimator, "no column 'n'"),
        ("k double, n long", DensityEstimator, "a key must be"),
        ("k string, n string", DensityEstimator, "a sequence must be"),
        ("k string, n long, x array<int>", DensityEstimator, "a feature must be"),
        ("k string, n long, x double", Regressor, "needs a y"),
    ],
)
def test_bad_columns_are_refused_on_the_driver(spark, schema, model, message):
    with pytest.raises(InputError, match=message):
        run(spark.createDataFrame([], schema), model(), key="k", sequence="n")


def test_a_retry_gives_the_same_and_another_model_is_refused():
    rows = pd.DataFrame({"key": "a", "sequence": [2, 1, 2, 3], "valid": True, "x0": [5.0, 6.0, 7.0, 8.0]})
    step = Step(DensityEstimator(), ["x"], ["x"])
    state = step(rows, None)[1]
    assert step(rows[::-1], None)[1] == state
    with pytest.raises(CheckpointError, match="another seed"):
        Step(DensityEstimator(seed=1), ["x"], ["x"])(rows, state)


@pytest.mark.parametrize(("name", "score"), [("x", "incident_score"), ("incident", "stream_incident_score")])
def test_an_incident_spans_micro_batches(name, score):
    values = np.random.default_rng(0).normal(size=700) + 40 * (np.arange(700) // 30 == 20)
    values[:10] = np.nan  # The first micro-batch does not show the column.
    rows = pd.DataFrame({"key": "a", "sequence": range(700), "valid": True, "x0": values})
    step, state, lines = Step(DensityEstimator(), [name], [name]), None, []
    for batch in (rows[:10], rows[10:615], rows[615:]):
        out, state = step(batch, state)
        lines.append(out.set_axis(list(step.columns), axis=1))
    out, expected = pd.concat(lines), DensityEstimator().run({name: values})
    np.testing.assert_array_equal(out[score], expected.rows[score])
    events = [event for text in out["events"].dropna() for event in json.loads(text)]
    assert [event["state"] for event in events if event["kind"] == "incident"] == ["open", "closed"]


@pytest.mark.parametrize("kind", ["double", "float"])
def test_a_nan_label_is_missing(spark, kind):
    labels = [0.1, float("nan"), 0.0, None, -0.0, float("nan"), 0.1]
    frame = spark.createDataFrame([("a", n, y) for n, y in enumerate(labels)], f"k string, n long, y {kind}")
    lines = run(frame, Classifier(), key="k", sequence="n", y="y").orderBy("n").collect()
    assert [line["log_loss"] is None for line in lines] == [False, True, False, True, False, True, False]
    assert set(lines[-1]["probabilities"]) == {"0.1", "0.0"}


def test_times_without_a_zone_ignore_the_sessions_change_of_the_clocks(spark, request):
    request.addfinalizer(lambda: spark.conf.set("spark.sql.session.timeZone", "UTC"))
    spark.conf.set("spark.sql.session.timeZone", "Europe/Berlin")
    days = "1969-12-31", "2024-03-31", "2024-10-27"  # Berlin's clocks skip 2:30, and then show it twice.
    times = [f"{day} {hour:02}:30:00.000001" for day in days for hour in range(5)]
    flows = np.random.default_rng(0).normal(size=len(times)).tolist()
    frame = spark.createDataFrame(list(zip(times, flows, strict=True))[::-1], "at string, flow double")
    frame = frame.selectExpr("'a' k", "cast(at as timestamp_ntz) at", "flow")
    lines = run(frame, DensityEstimator(time="at"), key="k", sequence="at")
    out = lines.selectExpr("string(at) at", "status", "row", "log_density").toPandas().sort_values("row")
    assert out["status"].tolist() == ["learned"] * len(times) and out["at"].tolist() == times
    expected = DensityEstimator(time="at").run({"at": times, "flow": flows}).rows
    np.testing.assert_array_equal(out["log_density"], expected["log_density"])


def test_a_query_gives_the_incidents_of_a_plain_run(spark):
    flows = np.random.default_rng(0).normal(size=700) + 40 * (np.arange(700) // 30 == 20)
    frame = spark.createDataFrame(
        [("a", *row) for row in enumerate(flows.tolist())], "k string, n long, x double"
    )
    out = run(frame, DensityEstimator(), key="k", sequence="n").toPandas().sort_values("n")
    expected = DensityEstimator().run({"x": flows})
    events = [event for text in out["events"].dropna() for event in json.loads(text)]
    assert events == expected.events
    assert [event["state"] for event in events if event["kind"] == "incident"] == ["open", "closed"]
    np.testing.assert_array_equal(out["incident_score"], expected.rows["incident_score"])


def test_a_misspelt_input_is_told_of_on_the_driver(spark):
    frame = spark.createDataFrame([], "k string, n long, heat double, flow double")
    with pytest.warns(UserWarning, match="inputs names 'haet'.* nearest is 'heat'") as caught:
        run(frame, DensityEstimator(inputs=["haet"]), key="k", sequence="n")
    assert sum("haet" in str(warning.message) for warning in caught) == 1


def test_a_spark_frame_is_not_collected_in_no_order(spark):
    with pytest.raises(InputError, match="bayes_rrnade.spark.run"):
        DensityEstimator().run(spark.range(3))
