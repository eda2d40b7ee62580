"""Keeps a column of amounts in one currency from file to file, since the sign is not stored."""

import json
from collections.abc import Iterable, Sequence

from lake.loading.check.checked import Checked
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import quoted, refuse
from lake.loading.formats.layouts import Delivery


def check_currencies(
    table: LandingTable,
    recorded: Iterable[str | None],
    staged: Sequence[Delivery],
    checked: Checked,
) -> None:
    """`recorded` has the ledger's `currencies` for the table, oldest first."""
    if not checked.currencies:
        return
    signs: dict[str, str] = {}
    for text in recorded:
        signs |= json.loads(text or "{}")
    for delivery in staged:
        for column, sign in checked.currencies.get(delivery.position, {}).items():
            if (earlier := signs.setdefault(column, sign)) != sign:
                cause = (
                    f"column {column} is in {quoted(sign)}, and an earlier file's was in "
                    f"{quoted(earlier)}."
                )
                remedy = (
                    f"To keep the signs, change {column}'s data_type to varchar in "
                    f"{table.declared_in}. To drop them, load this file alone with --force."
                )
                raise refuse(delivery.file.path, cause, remedy)
