"""Release 0.1.0 left no key marks. When a file comes late, they are worked out from the newer
files that it loaded, as far as those are still on disk."""

from lake.ducklake.connection import Connection
from lake.loading.check.checked import POSITION
from lake.loading.check.rows import check
from lake.loading.declare.tables import LandingTable
from lake.loading.files.search import local_file
from lake.loading.files.workspace import Workspace
from lake.loading.formats.layouts import Delivery
from lake.loading.select.choice import Choice
from lake.loading.write import key_marks
from lake.settings import Settings

_ALL_REJECTS = 10**6


def missing_marks(
    con: Connection, settings: Settings, workspace: Workspace, table: LandingTable, choice: Choice
) -> str | None:
    """A query for the marks, if there are any."""
    if not (choice.has_late_file and (table.mode == "merge" or table.replace_by)):
        return None
    oldest = choice.ranks[choice.arrivals[0].number]
    deliveries: list[Delivery] = []
    numbers = []
    for entry in {entry.delivery: entry for entry in choice.entries}.values():
        path = settings.root / entry.path
        if entry.is_from_first_release and choice.ranks[entry.delivery] > oldest and path.is_file():
            file = local_file(settings, path)
            if workspace.digest(file)[0] == entry.file_hash:
                deliveries.append(Delivery(file, len(deliveries)))
                numbers.append(entry.delivery)
    checked = check(con, workspace, table, deliveries, _ALL_REJECTS)
    if not checked.parts:
        return None
    rows = checked.rows({column.name: column.data_type for column in table.columns})
    return key_marks.marks_for(table, rows, f"{numbers}[{POSITION} + 1]")
