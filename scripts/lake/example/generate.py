"""`lake generate`: seeded example files."""

import tempfile
from pathlib import Path

from lake.errors import LakeError

MARKER = ".generated"


def generate(
    folder: Path,
    *,
    years: int = 1,
    orders: int | None = None,
    day: int | None = None,
    seed: int = 1,
) -> list[Path]:
    """Writes jafgen's `years`, or `orders` in the same shape, or the `day`-th day after those."""
    from lake.example import bulk, simulated

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / MARKER).exists() and (theirs := next(folder.glob("raw_*.csv"), None)):
        raise LakeError(
            f"{theirs} was not written by `lake generate`. Choose another folder. "
            "Nothing was written."
        )
    (folder / MARKER).touch()
    # Files take their names only when whole, so that a load never sees half of one.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        if orders is None:
            simulated.write_years(Path(scratch), years, seed)
        else:
            bulk.write_orders(Path(scratch), orders, seed, day)
        return [file.replace(folder / file.name) for file in sorted(Path(scratch).iterdir())]
