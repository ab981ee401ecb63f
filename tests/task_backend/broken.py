"""A module that ends the process that imports it."""

raise SystemExit("this module is broken")
