"""Rewrites a query, and the views under it, to compute only some keys."""

import itertools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from lake.incremental.staleness.node_state import Recipe
from lake.sql.parsing import Inspector, Relation, Tree, Unprintable, cte_names, relations_read
from lake.sql.quoting import ident
from lake.sql.split_proof import NotSplittable, key_columns

_MAX_GUESSES = 200


@dataclass(frozen=True)
class Split:
    """A query that is proven to keep keys apart."""

    sql: str
    output: str  # the column of its result that holds the key
    keyed: Mapping[Relation, "str | Split"]  # a relation's key column, or a view's own split
    whole: tuple[Relation, ...]
    names: Mapping[Relation, str]  # what the rewritten query calls each keyed input
    body: str  # the query with those names

    def leaves(self) -> Iterator[tuple[Relation, str]]:
        """The relations to cut by key, each with its key column."""
        for relation, part in self.keyed.items():
            yield from part.leaves() if isinstance(part, Split) else [(relation, part)]

    def whole_inputs(self) -> Iterator[Relation]:
        """The relations that every key needs in full."""
        yield from self.whole
        for part in self.keyed.values():
            if isinstance(part, Split):
                yield from part.whole_inputs()

    def ending_at(self, views: Container[tuple[Relation, str]]) -> "Split":
        """The same split, with these views, each by its key, as leaves."""
        keyed = dict(self.keyed)
        for view, part in self.keyed.items():
            if isinstance(part, Split):
                keyed[view] = part.output if (view, part.output) in views else part.ending_at(views)
        return replace(self, keyed=keyed)

    def render(self, cut: Callable[[Relation, str], str]) -> str:
        """The query, with each leaf replaced by the select that `cut(relation, key)` gives."""
        steps = ", ".join(
            f"{ident(self.names[relation])} as "
            f"(\n{part.render(cut) if isinstance(part, Split) else cut(relation, part)}\n)"
            for relation, part in self.keyed.items()
        )
        return f"with {steps} from (\n{self.body}\n)"


class Splitter:
    def __init__(self, inspector: Inspector, view: Callable[[Relation], Recipe | None]) -> None:
        self._inspector = inspector
        self._view = view
        self._known_columns: dict[Relation, dict[str, str]] = {}

    def forget_columns(self) -> None:
        self._known_columns.clear()

    def split(self, sql: str, keys: Sequence[str], output: str | None = None) -> Split:
        """Splits every input that has one of the columns `keys`, or raises NotSplittable.

        `output` names a column of the result that must hold the key.
        """
        tree = self._tree(sql)
        choices = {
            relation: found
            for relation in relations_read(tree)
            if (found := [key.lower() for key in keys if key.lower() in self.columns(relation)])
        }
        combinations = itertools.product(*choices.values())
        guesses = (dict(zip(choices, columns, strict=True)) for columns in combinations)
        return self._first_proven(sql, guesses, output)

    def _first_proven(
        self, sql: str, guesses: Iterator[dict[Relation, str]], output: str | None
    ) -> Split:
        tree = self._tree(sql)
        reason = NotSplittable("none of its inputs has that column")
        for keyed in itertools.islice(guesses, _MAX_GUESSES):
            try:
                holders = key_columns(tree, keyed)
                if output is not None and output.lower() not in holders:
                    raise NotSplittable(f"its own {output} is not the {output} of its inputs")
                if len({self.columns(relation)[key] for relation, key in keyed.items()}) > 1:
                    raise NotSplittable("the key's type differs between its inputs")
                names = self._names(sql, keyed)
                body = self._inspector.redirected(
                    sql, {relation: Relation("", "", name) for relation, name in names.items()}
                )
            except (NotSplittable, Unprintable) as error:
                reason = NotSplittable(str(error))
                continue
            parts = {relation: self.through_view(relation, key) for relation, key in keyed.items()}
            whole = tuple(relation for relation in relations_read(tree) if relation not in keyed)
            return Split(sql, output or min(holders), parts, whole, names, body)
        raise reason

    def through_view(self, relation: Relation, key: str) -> "str | Split":
        """Follows a key down to tables, whose changes are known, if the view allows it."""
        view = self._view(relation)
        # A view with a key of its own is a step apart, which is split by that key first.
        if view is None or (view.split_by or key).lower() != key:
            return key
        sql = view.sql
        try:
            reads = relations_read(self._tree(sql))
            if len(reads) > 1:
                return self.split(sql, [key], key)
            # Staging renames columns, so any one of them may be the key.
            guesses = ({read: column} for read in reads for column in self.columns(read))
            return self._first_proven(sql, guesses, key)
        except NotSplittable:
            return key

    def _names(self, sql: str, keyed: Mapping[Relation, str]) -> dict[Relation, str]:
        taken = cte_names(self._tree(sql))
        names = {}
        for relation in keyed:
            name = relation.name
            while name in taken:
                name += "_"
            taken.add(name)
            names[relation] = name
        return names

    def columns(self, relation: Relation) -> dict[str, str]:
        """Types, by lower-case name."""
        if not relation.database:
            return {}
        if relation not in self._known_columns:
            found = self._inspector.columns(relation.sql).items()
            self._known_columns[relation] = {name.lower(): kind for name, kind in found}
        return self._known_columns[relation]

    def _tree(self, sql: str) -> Tree:
        tree = self._inspector.parse(sql)
        if tree is None:
            raise NotSplittable("it is not one plain select")
        return tree
