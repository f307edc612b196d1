"""What `/metrics` says of the keys, and of the server."""

import math
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..job.account import FATES
from .board import Standing
from .health import Health
from .service import Service

_PREFIX = "bayes_rrnade_"
_FAILURES = "save", "prometheus", "alertmanager"
_OF_KEY = {
    "open_incidents": "Incidents that are open and not muted.",
    "silent": "1 if the key has stopped sending.",
    "score": "The last row's surprise: -log10 of a tail probability.",
    "incident_score": "How far the key is from its normal.",
    "log_loss": "Of a classifier's last row.",
}
_OF_COLUMN = {
    "value": "In the last row.",
    "expected": "The median that was predicted for it.",
    "expected_lower": "The low end of its 90% interval.",
    "expected_upper": "The high end of its 90% interval.",
}


def _gauges(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(_PREFIX + name, text, labels=[label])
    for which, value in values.items():
        family.add_metric([which], value)
    return family


class Metrics(Collector):
    def __init__(self, service: Service, most_series: int, health: Health) -> None:
        self._service, self._most_series, self._health = service, most_series, health
        self.registry = own = CollectorRegistry()
        self._requests = Counter(
            _PREFIX + "requests", "Requests answered.", ["route", "status"], registry=own
        )
        self._seconds = Histogram(_PREFIX + "request_seconds", "The time to answer.", ["route"], registry=own)
        ProcessCollector(registry=own)
        own.register(self)

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def _samples(self, standing: Standing) -> list[tuple[str, list[str], float]]:
        key, plan, found = standing.key, self._service.board.plan, []
        own = {"open_incidents": standing.open, "silent": float(standing.silent)}
        if standing.last and plan:
            _, score, trouble = standing.last.head()
            own |= {"log_loss": score} if plan.choices.label else {"score": score, "incident_score": trouble}
            for column, band in standing.last.bands().items():
                found += [(name, [key, column], value) for name, value in zip(_OF_COLUMN, band, strict=True)]
        found += [(name, [key], value) for name, value in own.items()]
        return [sample for sample in found if math.isfinite(sample[2])]

    def _of_peers(self) -> Iterator[Metric]:
        follower, notifier = self._health
        if follower:
            text = "Since the last step that was learned."
            yield GaugeMetricFamily(_PREFIX + "follower_lag_seconds", text, follower.lag)
            yield GaugeMetricFamily(_PREFIX + "follower_behind", "1 if /health says so.", follower.is_behind)
            yield CounterMetricFamily(_PREFIX + "skipped_steps", "That failed for good.", follower.skipped)
            empty = {column: column in follower.empty for column in follower.columns}
            yield _gauges("query_empty", "1 if it stays without series.", "column", empty)
        if notifier:
            up = {r.peer.url: r.peer.trouble is None for r in notifier.receivers}
            yield _gauges("alertmanager_up", "1 if it takes what it is sent.", "alertmanager", up)
            counts = {r.peer.url: r.undelivered for r in notifier.receivers}
            yield _gauges(
                "undelivered_alerts", "Alerts and endings it has not taken.", "alertmanager", counts
            )

    def collect(self) -> Iterator[Metric]:
        """Keys come whole and worst first, for as long as there is room."""
        service, ranking = self._service, self._service.board.ranking()
        families = {n: GaugeMetricFamily(_PREFIX + n, text, labels=["key"]) for n, text in _OF_KEY.items()}
        for name, text in _OF_COLUMN.items():
            families[name] = GaugeMetricFamily(_PREFIX + name, text, labels=["key", "column"])
        room, shown = self._most_series, 0
        for samples in map(self._samples, ranking):
            if (room := room - len(samples)) < 0:
                break
            shown += 1
            for name, labels, value in samples:
                families[name].add_metric(labels, value)
        yield from families.values()
        yield from self._of_peers()
        for name, text, amount in (
            ("keys", "Keys that have a model.", len(ranking)),
            ("keys_left_out", "Keys for whose series there was no room.", len(ranking) - shown),
            ("all_open_incidents", "Those of every key, even one left out.", len(service.board.incidents)),
            ("all_silent_keys", "Silent keys, even those left out.", len(service.board.silent)),
            ("journal_bytes", "Of the requests that the checkpoint does not hold yet.", service.journal_size),
            ("last_save_timestamp_seconds", "When this process last saved.", service.saved_at),
        ):
            if amount is not None:
                yield GaugeMetricFamily(_PREFIX + name, text, value=amount)
        for name, text, label, kinds in (
            ("rows", "Rows taken, by what became of them.", "fate", FATES),
            ("failures", "Saves, queries and deliveries that failed.", "of", _FAILURES),
        ):
            family = CounterMetricFamily(_PREFIX + name, text, labels=[label])
            for kind in kinds:
                family.add_metric([kind], service.counts[kind])
            yield family
