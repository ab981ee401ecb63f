"""One module for each subcommand of `manage.py porch`: `HELP`, `add_arguments` and `handle`."""
