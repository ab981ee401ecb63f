"""Hints that something has committed. Losing one costs time, never a job or a change."""
