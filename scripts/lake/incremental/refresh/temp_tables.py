"""Names for the temporary tables of a run."""

import itertools

_numbers = itertools.count()


def new_table() -> str:
    return f"temp.main._lake_{next(_numbers)}"
