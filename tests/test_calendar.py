"""The calendar of a series, against pandas' own ranges, and the estimators that keep it."""

import lzma
import pickle
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, InputError, Keyed, load
from bayes_rrnade.series.calendar import lay_out, step_before

HOURS = pd.date_range("2023-05-01", periods=2000, freq="h")
DAYS = pd.date_range("2021-03-01", periods=700)
YEAR = 365.25


def seconds(times):
    return pd.DatetimeIndex(times).tz_localize(None).to_numpy("datetime64[us]").astype(np.int64) / 1e6


def grid_of(times, horizon=6, zone=None):
    return lay_out(seconds(times), np.full(horizon, np.nan), zone)


def every(freq, periods=90):
    return pd.date_range("1931-02-02", periods=periods, freq=freq)


def rng():
    return np.random.default_rng(3)


REGULAR = {
    "tenths of a second": (every("100ms"), (864_000, 6_048_000, 864_000 * YEAR)),
    "hours": (HOURS, (24, 168, 24 * YEAR)),
    "days": (DAYS, (7, YEAR)),
    "business days": (every("B"), (5, 5 * YEAR / 7)),
    "two weeks of business days": (every("B", 16), (5, 5 * YEAR / 7)),
    "six days a week": (DAYS[DAYS.day_of_week != 6], (6, 6 * YEAR / 7)),
    "Sunday to Thursday": (DAYS[~DAYS.day_of_week.isin([4, 5])], (5, 5 * YEAR / 7)),
    "Mondays and Thursdays": (DAYS[DAYS.day_of_week.isin([0, 3])], (2, 2 * YEAR / 7)),
    "office hours": (every("bh", 200), (8, 40, 40 * YEAR / 7)),
    "morning and evening": (HOURS[HOURS.hour.isin([8, 18])], (2, 14, 2 * YEAR)),
    "short Saturdays": (
        HOURS[(HOURS.hour > 8) & (HOURS.hour < np.array([18] * 5 + [13, 0])[HOURS.day_of_week])],
        (49, 7 * YEAR),
    ),
    "weeks": (every("W-WED"), (YEAR / 7,)),
    "fortnights": (every("2W"), (YEAR / 14,)),
    "four weeks": (every("4W"), (YEAR / 28,)),
    "thirty days": (every("30D"), (YEAR / 30,)),
    "the 20th at noon": (every("MS") + pd.Timedelta(days=19, hours=12), (12,)),
    "the 30th": (
        pd.DatetimeIndex([pd.Timestamp("2001-01-30") + pd.DateOffset(months=n) for n in range(40)]),
        (12,),
    ),
    **{freq: (every(freq), (24,)) for freq in ("SMS", "SME")},
    **{freq: (every(freq), (12,)) for freq in ("MS", "ME", "BMS", "BME", "WOM-3FRI")},
    **{freq: (every(freq), (4,)) for freq in ("QS", "QE", "QE-JAN", "BQE")},
    **{freq: (every(freq), ()) for freq in ("YS", "YE", "YE-JUN", "2YS")},
}


@pytest.mark.parametrize("name", REGULAR)
def test_a_regular_series_goes_on_as_it_would(name):
    times, cycles = REGULAR[name]
    grid = grid_of(times[:-6])
    assert list(grid.index) == list(times[-6:])
    np.testing.assert_array_equal(np.r_[grid.places, grid.ahead], np.arange(len(times)))
    np.testing.assert_array_equal(grid.times, seconds(times))
    np.testing.assert_allclose(grid.cycles, cycles)


@pytest.mark.parametrize("name", ["hours", "days", "six days a week", "office hours", "ME", "QS"])
def test_missing_rows_skip_places_and_repeated_ones_share(name):
    times, cycles = REGULAR[name]
    last = len(times) - 7
    rows = np.sort(np.r_[0, last, rng().choice(last, 2 * last)])
    grid = grid_of(times[rows])
    np.testing.assert_array_equal(grid.places, rows)
    np.testing.assert_allclose(grid.cycles, cycles)
    assert list(grid.index) == list(times[-6:])


def test_an_outage_is_no_closing_time():
    assert grid_of(HOURS[:300].delete(slice(100, 130))).cycles[:2] == (24, 168)


def test_a_rare_sunday_opening_is_left_out():
    times = DAYS[(DAYS.day_of_week != 6) | (DAYS == "2022-12-18")]
    grid = grid_of(times)
    assert list(times[grid.places < 0]) == [pd.Timestamp("2022-12-18")]
    assert grid.cycles[0] == 6


def test_jitter_keeps_to_the_hour():
    grid = grid_of(HOURS[:-6] + pd.to_timedelta(rng().uniform(-600, 600, 1994), "s"))
    np.testing.assert_array_equal(grid.places, np.arange(1994))
    assert list(grid.index) == list(HOURS[-6:])


def test_a_logger_that_drifts_has_a_place_for_each_reading():
    past = 1.7e9 + np.cumsum(rng().normal(61, 0.5, 1000))
    grid = lay_out(np.delete(past, 500), np.full(2, np.nan))
    np.testing.assert_array_equal(grid.places, np.delete(np.arange(1000), 500))
    np.testing.assert_allclose(seconds(grid.index) - past[-1], [61, 122], atol=1)


def test_events_have_a_place_each_and_no_cycles():
    past = 1.7e9 + np.cumsum(rng().exponential(100, 500))
    grid = lay_out(past, np.array([np.nan, past[-1] + 1e5, np.nan]))
    np.testing.assert_array_equal(np.r_[grid.places, grid.ahead], np.arange(503))
    assert grid.cycles == ()
    assert 40 < seconds(grid.index)[0] - past[-1] < 110


@pytest.mark.parametrize(
    ("before", "after"), [("D", "h"), ("min", "h"), ("h", "B"), ("D", "MS"), ("QS", "MS"), ("30min", "h")]
)
def test_the_step_is_that_of_the_latest_rows(before, after):
    old = pd.date_range("2001-01-01", periods=97, freq=before)
    new = pd.date_range(old[-1] + pd.Timedelta(days=3), periods=26, freq=after, normalize=True)
    grid = grid_of(old.append(new[:-6]))
    assert list(grid.index) == list(new[-6:])
    assert (grid.places[:96] == -1).all()
    assert (np.diff(grid.places[97:]) == 1).all()


def test_the_grid_stays_small_after_a_long_gap_or_a_slip_of_the_pen():
    grid = grid_of((HOURS[:500] - pd.Timedelta(days=9000)).append(HOURS[:100]))
    np.testing.assert_array_equal(grid.places, np.r_[[-1] * 500, np.arange(100)])
    grid = grid_of(HOURS[:200].insert(50, pd.Timestamp("2203-05-03")))
    assert (grid.index[0], len(grid.times), grid.places[50]) == (HOURS[200], 206, -1)


def test_given_times_may_skip_repeat_or_lie_in_the_past():
    past = np.r_[np.nan, seconds(HOURS[:100])]
    grid = lay_out(past, np.r_[seconds(HOURS[[103, 103, 40]]), np.nan])
    assert (grid.places[0], list(grid.ahead), len(grid.times)) == (-1, [103, 103, 40, 41], 104)
    with pytest.raises(InputError, match="2123-05-01.*can skip at most"):
        lay_out(past, seconds(["2123-05-01"]))
    with pytest.raises(InputError, match="year 9999"):
        grid_of(every("YS"), 9000)


def test_without_times_each_row_is_a_place():
    grid = lay_out(np.full(5, np.nan), np.full(2, np.nan))
    assert (list(grid.places), list(grid.ahead), list(grid.index)) == ([0, 1, 2, 3, 4], [5, 6], [5, 6])


@pytest.mark.parametrize("freq", ["h", "20min"])
@pytest.mark.parametrize(
    ("zone", "night"),
    [("America/New_York", "2023-03-12"), ("America/New_York", "2023-11-05"), ("Europe/Lisbon", "2023-10-29")],
)
def test_the_clocks_change_wherever_the_past_ends(zone, night, freq):
    times = pd.date_range(pd.Timestamp(night) - pd.Timedelta(days=2), periods=300, freq=freq, tz=zone)
    midnight = times.get_loc(pd.Timestamp(night, tz=zone))
    for end in range(midnight, midnight + 12):
        grid = grid_of(times[:end], 12, zone)
        assert list(grid.index) == list(times[end : end + 12].tz_localize(None))
        np.testing.assert_array_equal(grid.times[grid.ahead], seconds(grid.index))


@pytest.mark.parametrize("freq", ["2h", "6h", "D"])
@pytest.mark.parametrize("kept_in", ["UTC", None])
def test_longer_steps_keep_to_the_clock_that_they_have_kept_to(freq, kept_in):
    times = pd.date_range("2023-01-01 01:00", "2023-11-02", freq=freq, tz=kept_in)
    times = times.tz_convert("Europe/Rome").tz_localize(None) if kept_in else times
    past = times[times < "2023-10-27"]
    assert list(grid_of(past, len(times) - len(past), "Europe/Rome").index) == list(times[len(past) :])


def test_a_step_of_about_months_is_months():
    later, earlier = seconds(["2023-03-01", "2023-02-28"]), seconds(["2023-02-01", "2022-11-30"])
    assert [step_before(later[0], 31 * 86_400), step_before(later[1], 91 * 86_400)] == list(earlier)
    assert step_before(1000, 60) == 940


def learned(times, values, name="at"):
    model = DensityEstimator(time=name)
    return model, model.run(pd.DataFrame({name: times, "y": values}))


def office(times):
    return 10 + 60 * ((times.hour >= 7) & (times.hour < 16)) + rng().normal(0, 1, len(times))


@pytest.mark.parametrize("zone", ["Europe/Oslo", ZoneInfo("Europe/Oslo")])
def test_a_model_remembers_its_zone_however_rows_come(zone):
    times = pd.date_range("2023-03-24", periods=54, freq="h", tz=zone)
    frame = pd.DataFrame({"at": times, "y": office(times)})[:48]
    whole, by_row = DensityEstimator(time="at"), DensityEstimator(time="at")
    whole.run(frame.set_index("at"))
    for row in frame.to_dict("records"):
        by_row.learn_one(row)
    keyed = Keyed(DensityEstimator(time="at"), "site")
    keyed.run(pd.concat([frame.assign(site="a"), frame.assign(site="b")]))
    for model in (whole, by_row, pickle.loads(pickle.dumps(whole)), keyed.snapshot("b")):
        assert list(model.forecast(6, paths=2).index) == list(times[48:].tz_localize(None))


@pytest.mark.parametrize("kind", [int, float, str])
def test_a_column_of_years(kind):
    years, values = [kind(year) for year in range(1871, 1971)], rng().normal(900, 90, 100)
    assert list(learned(years, values, "year")[0].forecast(2).index) == list(pd.to_datetime(["1971", "1972"]))


def test_a_count_that_passes_through_the_years_stays_a_count():
    model = learned(np.arange(1950, 2000), rng().normal(size=50), "tick")[0]
    assert list(seconds(model.forecast(2).index)) == [2000, 2001]


def test_years_in_a_checkpoint_of_the_first_release(tmp_path):
    """It learned 1951 to 1990, with `time="year"`."""
    packed = Path(__file__).with_name("checkpoints") / "years-1.safetensors.xz"
    (tmp_path / "model").write_bytes(lzma.decompress(packed.read_bytes()))
    model = load(tmp_path / "model")
    for year in range(1991, 1996):
        assert list(model.forecast(2, paths=2).index) == list(pd.to_datetime([str(year), str(year + 1)]))
        assert not model.learn_one({"year": year, "y": 50.0})


def test_the_cycles_of_the_next_row_follow_a_new_step():
    times = pd.date_range(end="2023-04-30", periods=15).append(HOURS[:700])
    values = office(times)
    errors = (learned(times, values)[1].rows["y_median"] - values).abs()
    assert errors[-300:].mean() < 1.5


def test_a_monday_is_learned_though_it_follows_a_gap():
    days = every("B", 400)
    values = np.array([90, 40, 40, 40, 10])[days.day_of_week] + rng().normal(0, 2, 400)
    mondays = learned(days, values)[1].rows[days.day_of_week == 0][-20:]
    assert (mondays["y_median"] - 90).abs().mean() < 3
    assert (mondays["y_upper"] - mondays["y_lower"]).mean() < 15


@pytest.mark.parametrize("runs_at_night", [False, True])
def test_a_counter_may_rest_at_night_or_run_on(runs_at_night):
    day = (HOURS.hour >= 9) & (HOURS.hour < 17)
    total = np.cumsum(rng().poisson(100, len(HOURS)) * (day | runs_at_night))[day]
    errors = (learned(HOURS[day], total)[1].rows["y_median"] - total).abs()
    assert errors[HOURS[day].hour == 9][-30:].mean() < (100 if runs_at_night else 15)


def test_a_gap_does_not_loosen_the_tie_between_two_columns():
    days, (moves, errors) = every("B", 600), rng().normal(size=(2, 600))
    frame = pd.DataFrame({"at": days, "a": moves.cumsum(), "b": 5 * moves.cumsum() + 0.1 * errors})
    scores = DensityEstimator(time="at").run(frame).rows["log_density"][300:]
    mondays = days.day_of_week[300:] == 0
    assert scores[mondays].mean() > scores[~mondays].mean() - 0.5
