"""Running the chosen cases in turn, round after round, so that drift spreads over all of them."""

import sys
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from benchmarks import tables, trial
from benchmarks.catalog import IN_MEMORY, MEASURES, Case
from benchmarks.measures import Figures
from benchmarks.results import Results

_MOST_JOBS = 1_000_000
# The targets are set for the other databases, so by default these get one round.
_ONE_ROUND = ("MariaDB", "MySQL")


@dataclass(frozen=True)
class Step:
    measure: str
    database: str
    url: str
    case: Case


def plan(
    measures: Collection[str], urls: Mapping[str, str], systems: Collection[str], rounds: int | None
) -> Iterator[Step]:
    for name in measures:
        for database, url in {**urls, IN_MEMORY: "sqlite://"}.items():
            cases = [
                case
                for case in MEASURES[name].cases
                if database in case.databases
                and any(
                    s in systems
                    for s in (("porch", case.beside) if case.beside else (case.system,))
                )
            ]
            for n in range(rounds or (1 if database in _ONE_ROUND else MEASURES[name].rounds)):
                for case in reversed(cases) if n % 2 else cases:
                    yield Step(name, database, url, case)


def run(steps: list[Step], results: Results, scale: float) -> int:
    """Returns how many steps failed."""
    began, failures = time.monotonic(), 0
    for n, step in enumerate(steps, 1):
        minutes, seconds = divmod(int(time.monotonic() - began), 60)
        name = ", ".join(filter(None, (step.measure, step.database, step.case.label)))
        _say(f"[{n}/{len(steps)} {minutes}:{seconds:02}] {name}: ", end="")
        try:
            figures = _measure(step, results, scale)
        except trial.TrialError as error:
            failures += 1
            _say(f"failed\n{error}")
            continue
        results.add(step.measure, step.database, step.case.label, figures)
        _say(", ".join(f"{k} {tables.quantity(v, k)}" for k, v in list(figures.items())[:5]))
    return failures


def _measure(step: Step, results: Results, scale: float) -> Figures:
    case = step.case
    arguments = {**case.arguments, **{k: max(round(v * scale), 4) for k, v in case.sizes.items()}}
    if not case.rate:
        return trial.run(case.system, step.url, case.function, arguments)

    def sized_for(rate: float) -> Figures:
        size = min(max(round(rate * case.seconds * scale), 20), _MOST_JOBS)
        return trial.run(case.system, step.url, case.function, arguments | {"size": size})

    expected = results.median(step.measure, step.database, case.label, "rate") or case.rate
    figures = sized_for(expected)
    # A run of under half the time is too short to count, but it tells the right size.
    too_short = scale >= 1 and figures["rate"] > 2 * expected
    return sized_for(figures["rate"]) if too_short else figures


def _say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)
