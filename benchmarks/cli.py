"""Measures porch beside its peers. Linux only."""

import argparse
import signal
import sys
from collections.abc import Collection
from pathlib import Path

from benchmarks import chart, databases, machine, rounds, tables
from benchmarks.catalog import IN_MEMORY, MEASURES, SYSTEMS
from benchmarks.results import Results

_HERE = Path(__file__).parent
_CHART = "docs/images/performance.svg"
_SMOKE_SCALE = 0.02


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "-d",
        "--databases",
        nargs="+",
        action="extend",
        metavar="URL",
        help="sqlite://, sqlite:///a/folder, postgres://... or mysql://... Each trial makes and "
        "drops a database of its own there. Default: sqlite://.",
    )
    for flag, name, known in (("-m", "--measures", MEASURES), ("-s", "--systems", SYSTEMS)):
        add(flag, name, nargs="+", action="extend", metavar="NAME", help=", ".join(known))
    add("-r", "--rounds", type=int, help="Default: 3, and 1 for long measures and for MariaDB.")
    add("--scale", type=float, default=1, help="Shrink every size by this factor, such as 0.2.")
    add("--smoke", action="store_const", dest="scale", const=_SMOKE_SCALE, help="Tiny sizes.")
    add("--results", type=Path, help="Default: benchmarks/results.json, or results-scaled.json.")
    add("--render", action="store_true", help="Measure nothing: print all tables, draw the chart.")
    add("--chart", type=Path, help=f"Where --render draws. Default: {_CHART}.")
    return parser


def _choose(words: list[str] | None, known: Collection[str]) -> list[str]:
    names = " ".join(words or known).lower().replace(",", " ").split()
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{unknown[0]!r} is not one of: {', '.join(known)}.")
    return list(dict.fromkeys(names))


def _reach(urls: list[str], results: Results) -> dict[str, str]:
    by_name = {}
    for url in urls:
        vendor = databases.vendor(url)
        try:
            with databases.throwaway(url):
                name, results.setup[name] = databases.describe(url)
        except Exception as error:  # Each driver has error classes of its own.
            raise ValueError(f"Can't make a {vendor} database at that URL: {error}") from None
        if name in by_name:
            raise ValueError(f"Two URLs name {name}. Run them apart, each with its own --results.")
        by_name[name] = url
    return by_name


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if not 0 < options.scale <= 1 or (options.rounds is not None and options.rounds < 1):
        parser.error("--scale must be above 0 and at most 1, and --rounds at least 1.")
    # Figures from shrunken runs are kept apart, so that they never reach the docs.
    path = options.results or _HERE / (
        "results.json" if options.scale == 1 else "results-scaled.json"
    )
    results, published = Results(path), options.scale == 1
    if options.render:
        if not path.exists():
            parser.error(f"There is no {path} yet. Run the benchmark first.")
        print(
            tables.report(results, MEASURES, tables.EVERYWHERE), tables.setup(results), sep="\n\n"
        )
        image = options.chart or (_HERE.parent / _CHART if published else path.with_suffix(".svg"))
        image.parent.mkdir(parents=True, exist_ok=True)
        image.write_text(chart.draw(results))
        print(f"The chart is in {image}.", file=sys.stderr)
        return 0

    results.setup |= machine.describe()
    try:
        measures, systems = _choose(options.measures, MEASURES), _choose(options.systems, SYSTEMS)
        urls = _reach(options.databases or ["sqlite://"], results)
    except ValueError as error:
        parser.error(str(error))
    count = options.rounds or (1 if options.scale == _SMOKE_SCALE else None)
    if not (steps := list(rounds.plan(measures, urls, systems, count))):
        parser.error("None of those measures applies to those systems on those databases.")
    failures = rounds.run(steps, results, options.scale)
    print(f"\n{tables.report(results, measures, [*urls, IN_MEMORY])}")
    if failures:
        print(f"\n{failures} trials failed. Their rows are missing or old.", file=sys.stderr)
    return int(failures > 0)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("\nStopped. The trials that finished are saved.")
