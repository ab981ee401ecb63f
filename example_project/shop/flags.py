"""porch imports each app's `flags.py` at start-up, so every process knows these."""

from porch_django import flags

BANNER = flags.declare("banner", description="Announce free shipping at the top of the storefront.")
STAFF_PICKS = flags.declare(
    "staff-picks", description="Mark our favourite products. Roll it out by percentage of visitors."
)
