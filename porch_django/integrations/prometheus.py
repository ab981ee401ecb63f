"""Metrics for Prometheus. They come from the database, so one scrape covers every runner."""

from collections.abc import Iterable, Mapping
from typing import cast

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from porch_django.support.threads import in_thread

__all__ = ["PorchCollector"]

_FAMILIES = {
    "jobs": (GaugeMetricFamily, ["queue", "state"], "Jobs in the table."),
    "stuck_jobs": (GaugeMetricFamily, ["cause"], "Jobs that need a person's attention."),
    "longest_wait_seconds": (GaugeMetricFamily, ["queue"], "The wait of the oldest due job."),
    "runners": (GaugeMetricFamily, ["state"], "Runners that have a heartbeat row."),
    "runs": (CounterMetricFamily, ["kind", "outcome"], "Attempts that succeeded or failed."),
    "run_seconds": (CounterMetricFamily, ["kind"], "The time that those attempts took."),
}


class PorchCollector(Collector):
    def describe(self) -> Iterable[Metric]:
        """Without it, registering would call `collect`, and query as the project is imported."""
        return [_family(name, {}) for name in _FAMILIES]

    def collect(self) -> Iterable[Metric]:
        from porch_django.monitoring import metrics  # noqa: PLC0415

        # The caller may be an event loop, or a thread of an exporter that closes no connection.
        samples = in_thread(metrics.read).result()
        return [_family(name, samples[name]) for name in _FAMILIES]


def _family(name: str, samples: Mapping[tuple[str, ...], float]) -> Metric:
    family_class, labels, description = _FAMILIES[name]
    family = family_class(f"porch_{name}", description, labels=labels)
    for values, number in samples.items():
        family.add_metric(values, number)
    return cast(Metric, family)
