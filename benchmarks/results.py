"""The figures so far, in a JSON file. A partial run replaces only what it measures."""

import json
import statistics
from pathlib import Path

from benchmarks.measures import Figures

Key = tuple[str, str, str]  # The measure, the database and the label.


class Results:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._fresh: set[Key] = set()
        stored = json.loads(path.read_text()) if path.exists() else {"setup": {}, "rounds": {}}
        self.setup: dict[str, str] = stored["setup"]
        self._rounds: dict[str, dict[str, dict[str, list[Figures]]]] = stored["rounds"]

    def add(self, measure: str, database: str, label: str, figures: Figures) -> None:
        """A figure named `label/name` brings its own label."""
        by_label: dict[str, Figures] = {}
        for name, value in figures.items():
            own_label, _, name = name.rpartition("/")
            by_label.setdefault(own_label or label, {})[name] = value
        table = self._rounds.setdefault(measure, {}).setdefault(database, {})
        for label, figures in by_label.items():
            if (measure, database, label) not in self._fresh:
                self._fresh.add((measure, database, label))
                table[label] = []
            table[label].append(figures)
        self._path.write_text(json.dumps({"setup": self.setup, "rounds": self._rounds}, indent=1))

    def table(self, measure: str, database: str) -> dict[str, list[Figures]]:
        return self._rounds.get(measure, {}).get(database, {})

    def values(self, measure: str, database: str, label: str, figure: str) -> list[float]:
        rounds = self.table(measure, database).get(label, [])
        return [figures[figure] for figures in rounds if figure in figures]

    def median(self, measure: str, database: str, label: str, figure: str) -> float | None:
        values = self.values(measure, database, label, figure)
        return statistics.median(values) if values else None
