"""Every change of a job's state.

`start` claims jobs, `finish` records how they ended, `recover` frees the claims of runners that
are gone, and `actions` holds what a person can ask for.
"""
