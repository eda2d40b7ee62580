"""An error that is kept or sent names its cause, and none of the values that it quoted."""

import pytest

from lake.records.run_records import without_values


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        (
            "Conversion Error: Could not convert string 'Ann' to INT32",
            "Could not convert string ...",
        ),
        ('IO Error: Could not write "a": No space left on device', "...: No space left on device"),
        ("IO Error: Permission denied", "IO Error: Permission denied"),
    ],
)
def test_the_cause_outlasts_the_quoted_values(message, kept):
    assert without_values(message).endswith(kept)
    assert without_values(message).count(":") == message.count(":")
