"""Puts a table's deliveries in order, from oldest data to newest."""

from collections.abc import Mapping

from lake.loading.declare.tables import DATE_ORDERS, LandingTable
from lake.loading.faults import refuse
from lake.loading.files.labels import Label


def rank(table: LandingTable, first_paths: Mapping[int, tuple[str, Label]]) -> dict[int, int]:
    """Each delivery's rank, by its number. Deliveries are numbered as they arrive.

    Ranks are worked out anew at each load, because a later name can show how to read the earlier
    ones: `28-02-2026` proves that `01-03-2026` is in March.
    """
    labels = {number: label for number, (_, label) in sorted(first_paths.items())}
    first, *others = (_in_order(labels, order) for order in _possible_orders(table, labels))
    # The order of appended files changes no row.
    for other in others if table.mode != "append" else ():
        for a, b in zip(first, other, strict=True):
            if a != b:
                older, newer = (first_paths[number][0] for number in sorted((a, b)))
                cause = f"the dates in the names do not show if it is older or newer than {older}."
                remedy = f"Set `file_date_order` to dmy, mdy or ymd in {table.declared_in}."
                raise refuse(newer, cause, remedy)
    return {number: at for at, number in enumerate(first)}


def _possible_orders(table: LandingTable, labels: Mapping[int, Label]) -> list[int]:
    if table.file_date_order:
        return [DATE_ORDERS.index(table.file_date_order)]
    dates = {
        date for each in labels.values() for date in (each.name_date, each.folder_date) if date
    }
    orders = range(len(DATE_ORDERS))
    return [order for order in orders if all(date[order] for date in dates)] or list(orders)


def _in_order(labels: Mapping[int, Label], order: int) -> list[int]:
    """An undated delivery is newer than all that arrived before it, so it takes their last date."""
    places, latest = [], ""
    for number, label in labels.items():
        latest = max(latest, date := label.date(order))
        places.append((date or latest, number))
    return [number for _, number in sorted(places)]
