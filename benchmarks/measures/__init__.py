"""The measurements. Each runs in a process and a database of its own, and returns its figures."""

Figures = dict[str, float]
