"""Benchmarks of porch beside its peers. Run `python -m benchmarks --help`."""
