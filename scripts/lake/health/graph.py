"""Which tables depend on which, by the outline of prod's latest release."""

from collections import defaultdict
from collections.abc import Iterator

from lake.records.outline import Outline
from lake.sql.parsing import Relation


def table_label(relation: Relation) -> str:
    return f"{relation.schema}.{relation.name}"


def node_name(node_id: str) -> str:
    """`test.shop.unique_orders_id.5f3a` gives `unique_orders_id`."""
    kind, _, *name = node_id.split(".")
    return name[0] if kind == "test" else ".".join(name)


class Graph:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.relations = {key: Relation.of(*each.relation) for key, each in outline.sources.items()}
        self.relations |= {
            node_id: Relation.of(*node.relation)
            for node_id, node in outline.nodes.items()
            if node.kind not in ("test", "ephemeral")
        }
        self._children: dict[str, set[str]] = defaultdict(set)
        for node_id, relation in self.relations.items():
            for parent in self.inputs(node_id):
                self._children[table_label(parent)].add(table_label(relation))
        self._views = {
            table_label(self.relations[node_id])
            for node_id, node in outline.nodes.items()
            if node.kind == "view"
        }

    @property
    def built_tables(self) -> tuple[str, ...]:
        built = self.relations.keys() & self.outline.nodes.keys()
        return tuple(sorted({table_label(self.relations[key]) for key in built} - self._views))

    def inputs(self, node_id: str) -> Iterator[Relation]:
        """What a node refers to. An ephemeral model has no table, so its inputs stand for it."""
        node = self.outline.nodes.get(node_id)
        for parent in node.parents if node else ():
            yield from [self.relations[parent]] if parent in self.relations else self.inputs(parent)

    def tables_of(self, node_id: str) -> list[str]:
        """A model's table, or the tables that a test is about."""
        node = self.outline.nodes.get(node_id)
        own = self.relations.get(node.tested or node_id) if node else None
        return sorted(map(table_label, [own] if own else set(self.inputs(node_id))))

    def affected_by(self, *tables: str) -> tuple[str, ...]:
        """These tables, then every table built from them, less the views on the way."""
        found = [table.lower() for table in tables]
        for table in found:
            found += sorted(self._children[table].difference(found))
        steps = {table for table in self._views if self._children[table]}
        return (*tables, *sorted(set(found[len(tables) :]) - steps))
