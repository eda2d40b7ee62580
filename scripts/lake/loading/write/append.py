"""Mode `append`: every row of every delivery. A corrected file replaces its earlier rows."""

from lake.loading.check.checked import POSITION
from lake.loading.faults import printable, refuse
from lake.loading.report import Counts
from lake.loading.select.choice import Arrival
from lake.loading.write.comparison import Comparison, RowChanges
from lake.sql.quoting import literals
from lake.text import counted

_MANY_ROWS = 10


def append(c: Comparison) -> RowChanges:
    arrivals = c.choice.arrivals
    if not any(arrival.corrects for arrival in arrivals):
        return c.add_all()
    c.keep_origins()

    # Each delivery's last position in this load. Files of one load can correct each other too.
    last: dict[int, int] = {}
    renumbered: dict[int, int] = {}
    corrected: set[int] = set()
    sizes = c.sizes(c.incoming)
    for position, arrival in enumerate(arrivals):
        c.counts[position] = Counts(added=sizes.get(position, 0))
        if arrival.corrects:
            number = renumbered.get(arrival.corrects, arrival.corrects)
            earlier = _incoming(c, last[number]) if number in last else _stored(c, number)
            if _corrects(c, position, earlier, sizes.get(position, 0)):
                renumbered[arrival.number] = arrival.number = number
                corrected.add(number)
        last[arrival.number] = position
    return _changes(c, last, corrected)


def _incoming(c: Comparison, position: int) -> str:
    return f"(from {c.incoming} where {POSITION} = {position})"


def _stored(c: Comparison, number: int) -> str:
    # The paths are spelled out so that DuckLake can skip the data files of other deliveries.
    paths = {entry.path for entry in c.choice.entries if entry.delivery == number}
    own = f"(from temp.origins where _lake_delivery = {number})"
    return f"""(from {c.stored} semi join {own} using (_load_id, _file)
        where _file in ({literals(paths)}))"""


def _corrects(c: Comparison, position: int, earlier: str, size: int) -> bool:
    """Whether the file at `position` is a new version of the `earlier` rows. If so, counts it."""
    arrival = c.choice.arrivals[position]
    sides = [
        f"select {c.names}, {position}, 1 from {_incoming(c, position)}",
        f"select {c.names}, {position}, -1 from {earlier}",
    ]
    counts = c.find_steps(sides).get(position, Counts())
    kept, lost = size - counts.added - counts.changed, counts.removed + counts.changed
    if arrival.evidence == "same name" and (kept < lost or not kept):
        return False
    if not c.table.changed_file and _may_be_new(arrival, kept, lost):
        cause = (
            f"it has the name of a file that landed {counted(kept + lost, 'row')}, and lacks "
            f"{lost:,} of them. It may correct that file, or be a new delivery."
        )
        remedy = (
            f"In {c.table.declared_in}, set `changed_file: correction` to remove those rows, or "
            "`changed_file: new_delivery` to keep them. If the old file was renamed, load it too."
        )
        raise refuse(arrival.file.path, cause, remedy)
    c.counts[position] = counts
    if lost:
        c.notices.append(
            printable(f"{arrival.file.path}: replaced {counted(lost, 'row')} ")
            + "that an earlier version of this file landed."
        )
    return True


def _may_be_new(arrival: Arrival, kept: int, lost: int) -> bool:
    """Whether the sender may have used the name again, so that the lost rows are still wanted."""
    if arrival.evidence == "same name":
        return lost > 0 and not arrival.is_numbered
    if arrival.evidence == "same path":
        return (kept == 0 and lost >= _MANY_ROWS) if arrival.is_numbered else kept < lost
    return False


def _changes(c: Comparison, last: dict[int, int], corrected: set[int]) -> RowChanges:
    """A corrected delivery keeps its rows that did not change, so builds have little to redo."""
    if not corrected:
        return RowChanges(f"from {c.incoming}")
    pairs = ", ".join(f"({number}, {last[number]})" for number in corrected)
    finals = f"(values {pairs}) finals(_lake_delivery, {POSITION})"
    c.keep("replaced", f"from temp.origins join {finals} using (_lake_delivery)")
    is_correction = f"t.{POSITION} in ({literals(last[number] for number in corrected)})"
    sides = [f"select {c.names}, {POSITION}, 1 from {c.incoming} t where {is_correction}"]
    if c.stored:
        old = f"{c.stored} join temp.replaced using (_load_id, _file)"
        sides.append(f"select {c.names}, {POSITION}, -1 from {old}")
    c.find_steps(sides)
    differs = f"exists (from temp.steps s where s.{POSITION} = t.{POSITION} and {c.same_values})"
    insert = f"""
        from {c.incoming} t where {POSITION} in ({literals(last.values())})
            and (not {is_correction} or {differs})"""
    delete = f"""exists (
        from (from temp.steps join temp.replaced using ({POSITION})) s
        where t._load_id = s._load_id and t._file = s._file and {c.same_values})"""
    return RowChanges(insert, delete if c.stored else None)
