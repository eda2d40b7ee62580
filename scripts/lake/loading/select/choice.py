"""Decides which of a table's files to land, and in what order.

A delivery is one file's worth of data. It stays the same delivery, with the same rank among the
others, when its file is moved, renamed, edited or made longer.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile

from lake.loading.declare.tables import LandingTable
from lake.loading.faults import printable
from lake.loading.files.file import File, has_same_inode, is_renamed
from lake.loading.files.labels import label_of, without_copy_marks
from lake.loading.files.workspace import Workspace
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery
from lake.loading.report import ALREADY_LOADED
from lake.loading.select.digests import Digests
from lake.loading.select.ledger import Entry
from lake.loading.select.ranks import rank


@dataclass
class Arrival:
    """A file that will land."""

    file: File
    number: int = 0  # of its delivery
    rows_before: int = 0
    # For `append`: the delivery whose rows it replaces, or may replace if they are much the same.
    corrects: int | None = None
    evidence: str = "certain"  # or "same path", or "same name"
    is_numbered: bool = False  # whether its name has a date or number


@dataclass
class Choice:
    entries: Sequence[Entry] = ()  # the table's ledger, before this load
    arrivals: list[Arrival] = field(default_factory=list)  # by position, oldest first
    skipped: dict[File, str] = field(default_factory=dict)  # with the reason
    moves: dict[File, Entry] = field(default_factory=dict)
    ranks: dict[int, int] = field(default_factory=dict)  # by delivery number
    is_forced: bool = False
    notices: list[str] = field(default_factory=list)

    @property
    def deliveries(self) -> list[Delivery]:
        return [Delivery(a.file, at, a.rows_before) for at, a in enumerate(self.arrivals)]

    @property
    def has_late_file(self) -> bool:
        """Whether an earlier load may have written or erased something newer."""
        newest = max((self.ranks.get(entry.delivery, -1) for entry in self.entries), default=-1)
        return not self.is_forced and any(self.ranks[a.number] <= newest for a in self.arrivals)


class Chooser:
    def __init__(
        self, workspace: Workspace, digests: Digests, table: LandingTable, entries: Sequence[Entry]
    ) -> None:
        self._workspace, self._digests, self._table = workspace, digests, table
        self._choice = Choice(entries)
        self._label = partial(label_of, table_name=table.name)
        self._at_path = {entry.path: entry for entry in entries}
        self._latest = {entry.delivery: entry for entry in entries}
        self._first_paths = {entry.delivery: entry.path for entry in reversed(entries)}
        self._moved: set[int] = set()  # the deliveries that this load finds under a new name
        self._by_hash: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            self._by_hash[entry.file_hash].append(entry)

    def choose(self, files: Sequence[File], last_number: int, force: bool) -> Choice:
        choice = self._choice
        choice.is_forced = force
        if force:
            arrivals = [self._forced(file) for file in files]
        else:
            choice.skipped = dict.fromkeys(filter(self._is_loaded, files), ALREADY_LOADED)
            arrivals = self._sort_out(files)
        if not arrivals:
            return choice
        numbers = count(last_number + 1)
        # A name that is used again holds the newest data: `t.csv`, beside its rotated files.
        for each in sorted(arrivals, key=lambda a: not force and a.file.path in self._at_path):
            each.number = each.number or next(numbers)
            each.is_numbered = bool(self._label(each.file.path).numbers)
            self._first_paths.setdefault(each.number, each.file.path)
        paths = {number: (path, self._label(path)) for number, path in self._first_paths.items()}
        choice.ranks = rank(self._table, paths)
        choice.arrivals = sorted(arrivals, key=lambda arrival: choice.ranks[arrival.number])
        if not force and self._table.mode == "append":
            self._find_namesakes()
        elif not force and self._table.mode == "replace" and not self._table.replace_by:
            self._skip_older_snapshots()
        if not force and self._table.mode != "append":
            self._mention_first_date()
        return choice

    def _is_loaded(self, file: File) -> bool:
        entry = self._at_path.get(file.path)
        return entry is not None and entry.file_hash == self._digests.identity(file)

    def _forced(self, file: File) -> Arrival:
        is_edit = self._table.changed_file != "new_delivery" and not self._is_loaded(file)
        if self._table.mode == "append" and is_edit and (entry := self._held_at(file)):
            return Arrival(file, entry.delivery, corrects=entry.delivery)
        return Arrival(file)

    def _sort_out(self, files: Sequence[File]) -> list[Arrival]:
        """Moves are found first, because a new file may have taken the name that one left."""
        skipped = self._choice.skipped
        changed = [file for file in files if file not in skipped]
        for file in changed:
            for entry in self._by_hash.get(self._digests.identity(file), ()):
                if is_renamed(file.stamp, entry.file_stamp) and entry.path.endswith(file.member):
                    self._move(file, entry)
                    break
        arrivals = self._find_rotated([file for file in changed if file not in skipped])
        for file in changed:
            if file not in skipped and file not in arrivals:
                held = self._held_at(file)
                arrivals[file] = self._edited(file, held) if held else Arrival(file)
        self._skip_copies([file for file, arrival in arrivals.items() if not arrival.number], files)
        return [arrivals[file] for file in changed if file not in skipped]

    def _held_at(self, file: File) -> Entry | None:
        """The delivery that was at this path, unless it has moved away."""
        entry = self._at_path.get(file.path)
        is_there = entry and entry.delivery not in self._moved
        return entry if entry and is_there and self._latest[entry.delivery] is entry else None

    def _move(self, file: File, entry: Entry) -> None:
        self._choice.moves[file] = entry
        self._choice.skipped[file] = f"already loaded as {entry.path}"
        self._moved.add(entry.delivery)

    def _find_rotated(self, files: Sequence[File]) -> dict[File, Arrival]:
        """Finds `t.csv` under its new name `t_2026-03-01.csv`. Returns those that grew first."""
        latest = (self._latest[number] for number in sorted(self._latest, reverse=True))
        bare = [entry for entry in latest if self._label(entry.path).is_bare] if files else []
        refilled = {entry.delivery for file in files if (entry := self._held_at(file))}
        # Once a file of another name has landed, the same bytes may be a value that has come back.
        numbers, paths = sorted(self._first_paths, reverse=True), self._first_paths
        recent = set(takewhile(lambda number: paths[number] == paths[numbers[0]], numbers))
        grown = {}
        for file in files if bare else ():
            label = self._label(file.path)
            for entry in () if label.is_bare or self._held_at(file) else bare:
                is_recent = entry.delivery in recent
                # A new file can get a deleted one's inode, so that alone proves little.
                is_same_file = has_same_inode(file.stamp, entry.file_stamp)
                is_same_file = is_same_file and (is_recent or self._table.mode == "append")
                has_left = is_same_file or entry.delivery in refilled
                if entry.delivery in self._moved or not (
                    has_left or (is_recent and label.is_dated)
                ):
                    continue
                if entry.file_hash == self._digests.identity(file):
                    self._move(file, entry)
                    break
                has_left = has_left or (entry is bare[0] and not self._workspace.exists(entry.path))
                if has_left and entry.rows and (arrival := self._grown(file, entry)):
                    grown[file] = arrival
                    self._moved.add(entry.delivery)
                    break
        return grown

    def _edited(self, file: File, entry: Entry) -> Arrival:
        setting = self._table.changed_file
        if self._table.mode == "append" and (arrival := self._grown(file, entry)):
            return arrival
        if setting == "new_delivery":
            return Arrival(file)
        is_certain = setting or self._label(file.path).is_one_day
        evidence = "certain" if is_certain else "same path"
        return Arrival(file, entry.delivery, corrects=entry.delivery, evidence=evidence)

    def _grown(self, file: File, entry: Entry) -> Arrival | None:
        """None unless the file starts with all the bytes that were loaded."""
        length = entry.unzipped_bytes
        loaded = entry.file_hash, length
        if not format_of(file).can_grow or self._workspace.digest(file, length) != loaded:
            return None
        with self._workspace.fetch(file).open("rb") as stream:
            stream.seek(max(length - 2, 0))
            # UTF-16 pads each line end with a NUL.
            ending, sequel = stream.read(2).rstrip(b"\0"), stream.read(2).lstrip(b"\0")
        was_whole = ending.endswith((b"\n", b"\r")) or sequel.startswith((b"\n", b"\r"))
        if was_whole and self._table.mode == "append":
            return Arrival(file, entry.delivery, rows_before=entry.rows)
        return Arrival(file, entry.delivery, corrects=entry.delivery)

    def _skip_copies(self, new: Sequence[File], offered: Sequence[File]) -> None:
        originals = {digest: [e.path for e in own] for digest, own in self._by_hash.items()}
        passed = self._passed_by_first_release(offered)
        # Dated files go first, so that `latest.csv` is the copy of its dated twin.
        for file in sorted(new, key=lambda file: not self._label(file.path).is_dated):
            label, digest = self._label(file.path), self._digests.identity(file)
            twins = originals.setdefault(digest, [])
            # A name that is used again may well bring back what it once held.
            rivals = (path for path in reversed(twins) if path != file.path)
            original = next((path for path in rivals if label.may_copy(self._label(path))), None)
            if original or (twins and file in passed and not label.is_dated):
                self._choice.skipped[file] = f"a copy of {original or twins[0]}"
            else:
                twins.append(file.path)

    def _passed_by_first_release(self, offered: Sequence[File]) -> set[File]:
        """The files that release 0.1.0 must have seen, because it loaded one that comes after them.

        It skipped all repeated bytes, and kept no record of that. Such a file must not land now,
        on top of the later ones.
        """
        loaded = (self._at_path.get(file.path) for file in offered)
        old = [at for at, entry in enumerate(loaded) if entry and entry.is_from_first_release]
        return set(offered[: old[-1]]) if old else set()

    def _find_namesakes(self) -> None:
        """`t_3 (1).csv`, `t_3.xlsx` or a file that was moved and edited may correct `t_3.csv`."""
        if self._table.changed_file == "new_delivery":
            return
        known = {
            self._label(e.path).namesake_key: (e.delivery, e.path) for e in self._latest.values()
        }
        for arrival in self._choice.arrivals:
            file, key = arrival.file, self._label(arrival.file.path).namesake_key
            if key in known and arrival.number not in self._latest:
                number, path = known[key]
                # If both files exist in different folders, they may be two stores'.
                is_beside = file.path.rpartition("/")[0] == path.rpartition("/")[0]
                is_linked = is_beside or without_copy_marks(file.stem) != file.stem
                if number not in self._moved and (is_linked or not self._workspace.exists(path)):
                    arrival.corrects, arrival.evidence = number, "same name"
            known[key] = arrival.number, file.path

    def _mention_first_date(self) -> None:
        """Nothing says how old an undated file's data was, so a backfill would outrank it."""
        earlier = [self._first_paths[number] for number in self._latest]
        dated = [a.file.path for a in self._choice.arrivals if self._label(a.file.path).is_dated]
        if earlier and dated and not any(self._label(path).is_dated for path in earlier):
            self._choice.notices.append(
                printable(f"{dated[0]} counts as newer than {earlier[-1]}, which has no date. ")
                + "If that one is newer, load it again with --force."
            )

    def _skip_older_snapshots(self) -> None:
        choice = self._choice
        if not (held := next((e for e in reversed(choice.entries) if not e.is_move), None)):
            return
        for arrival in choice.arrivals:
            if choice.ranks[arrival.number] < choice.ranks[held.delivery]:
                why = f"the table holds the newer {held.path}"
                choice.skipped[arrival.file] = f"{why}. {how_to_overrule(arrival)}"
        choice.arrivals = [each for each in choice.arrivals if each.file not in choice.skipped]


def how_to_overrule(arrival: Arrival) -> str:
    if arrival.corrects:
        return "If it is a new export under an old name, set `changed_file: new_delivery`"
    return "To land it all the same, load it alone with --force"
