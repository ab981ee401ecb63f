"""The bars of the overview's charts, as SVG coordinates."""

from dataclasses import dataclass

from porch_django.admin import cells
from porch_django.monitoring import throughput

_HEIGHT = 100
_BAR_SPACING = 10
_MIN_HEIGHT = 2  # One failure among a million successes must still show.


@dataclass(frozen=True, slots=True)
class Bar:
    time: str
    period: throughput.Period
    x: int
    top: int
    failed_height: int
    succeeded_height: int

    @property
    def succeeded_top(self) -> int:
        return self.top + self.failed_height


@dataclass(frozen=True, slots=True)
class Chart:
    bars: list[Bar]
    width: int
    peak: int
    succeeded: int
    failed: int

    @classmethod
    def of(cls, periods: list[throughput.Period]) -> "Chart":
        peak = max(period.succeeded + period.failed for period in periods)
        bars = []
        for n, period in enumerate(periods):
            failed, succeeded = _height(period.failed, peak), _height(period.succeeded, peak)
            time, top = cells.local(period.start, "H:i"), _HEIGHT - failed - succeeded
            bars.append(Bar(time, period, n * _BAR_SPACING + 1, top, failed, succeeded))
        return cls(
            bars,
            len(bars) * _BAR_SPACING,
            peak,
            sum(period.succeeded for period in periods),
            sum(period.failed for period in periods),
        )

    @property
    def ticks(self) -> list[str]:
        """The times under the left edge and the middle."""
        return [self.bars[0].time, self.bars[len(self.bars) // 2].time]


def _height(count: int, peak: int) -> int:
    return count and max(count * (_HEIGHT - _MIN_HEIGHT) // peak, _MIN_HEIGHT)
