"""A query as a graph of operators, from its result down through CTEs and views to tables.

Each operator keeps its own SQL, in which only the names of its inputs are replaced. So it can be
run on other inputs, such as a few of their rows, and DuckDB still decides what it means. What is
recorded about it here may be less than is true, and is never more.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from lake.sql.expressions import Expression
from lake.sql.parsing import Relation, Tree


@dataclass(eq=False)
class Operator:
    columns: Mapping[str, str]  # types, by lower-case name, in order

    @property
    def scans(self) -> "frozenset[Relation]":
        raise NotImplementedError


@dataclass(eq=False)
class Scan(Operator):
    """A table, or a view whose SQL is not known. It has only the columns that its reader uses."""

    relation: Relation

    @property
    def scans(self) -> frozenset[Relation]:
        return frozenset([self.relation])


@dataclass(eq=False)
class Input:
    """One place where a query reads another operator."""

    name: str  # what the query's rewritten SQL reads
    operator: Operator
    alias: str = ""  # its name in the from clause, if that is where it is read
    # Whether a row of the query can exist without a row of this, as on the right of a left join.
    is_optional: bool = True

    def qualified(self, expression: Expression) -> Expression:
        """An expression of this input's columns, as the from clause would write it."""
        found = expression.substituted(lambda name: Expression.column(self.alias, *name))
        assert found is not None
        return found


@dataclass(eq=False)
class Query(Operator):
    """Any operator with inputs. As it stands, any row of its inputs may affect any of its own."""

    sql: str
    inputs: list[Input]
    obstacle: str  # what makes it need all rows at once, if anything does

    @cached_property
    def scans(self) -> frozenset[Relation]:
        return frozenset().union(*(each.operator.scans for each in self.inputs))


@dataclass(eq=False)
class SetOperation(Query):
    """A union, except or intersect."""

    outputs: Mapping[Input, Mapping[str, Expression]]  # each column, in terms of each side

    def on(self, side: Input, expression: Expression) -> Expression | None:
        return expression.substituted(lambda name: self.outputs[side].get(name[0]))


@dataclass(frozen=True)
class Link:
    """An equality by which the rows of one input find their partners in another."""

    source: Input
    source_key: Expression
    target: Input
    target_key: Expression
    # From the right of a left join to its left. That finds only the rows that have a partner.
    is_backward: bool = False


@dataclass(frozen=True)
class Join:
    right: Input
    kind: str  # INNER, LEFT, SEMI or ANTI
    keys: list[Expression]  # what its condition equates, of the right input's columns


@dataclass(eq=False)
class Select(Query):
    tree: Tree
    outputs: Mapping[str, Expression]  # those that are computed from one row of the from clause
    conditions: list[Expression]  # the parts of its where clause that are computed from one row
    links: list[Link]
    # None if each row is computed alone. Otherwise, rows that differ in any of these never meet
    # in a group, a window or a distinct.
    partition: list[Expression] | None
    partitioned_by: str  # for messages: "an aggregate", "rank()"
    # The outputs that are the same throughout each partition: all of them, if there is none.
    stable: frozenset[str]
    # For each row_number() and `distinct on`: rows that agree in all of these may be tied.
    orders: list[list[Expression]]
    aliases: list[Tree]  # the named outputs, which the where clause may use
    joins: list[Join]
    is_grouped: bool
    grouping: list[Expression] | None  # the whole `group by`, if all of it is understood
    has_unnest: bool
    has_other_items: bool  # whether its from clause has more than `inputs`, such as `range(3)`

    def inside(self, expression: Expression) -> Expression | None:
        """Like `resolved`, if filtering the from clause by it keeps every partition whole."""
        is_stable = all(name in self.stable for (name,) in expression.columns)
        return self.resolved(expression) if is_stable and self.partition != [] else None

    def resolved(self, expression: Expression) -> Expression | None:
        """An expression of this select's columns, in terms of its from clause."""
        return expression.substituted(lambda name: self.outputs.get(name[0]))

    def owner(self, expression: Expression) -> tuple[Input, Expression] | None:
        return owner_among(self.inputs, expression)

    def on(self, side: Input, expression: Expression) -> Expression | None:
        """An expression of the from clause, in one input's own columns, if a link equates them."""
        owner = self.owner(expression)
        equated = (
            link.target_key
            for link in self.links
            if (link.source, link.source_key) == owner
            and link.target is side
            and not link.is_backward
        )
        if not (side.is_optional or expression.columns):
            return expression
        return owner[1] if owner and owner[0] is side else next(equated, None)


def owner_among(inputs: list[Input], expression: Expression) -> tuple[Input, Expression] | None:
    """The one input whose columns an expression of a from clause uses, and its form there."""
    aliases = {alias for alias, _ in expression.columns}
    owner = next((each for each in inputs if {each.alias} == aliases), None)
    local = expression.substituted(lambda name: Expression.column(name[1]))
    return (owner, local) if owner and local else None


def is_row_by_row(root: Operator) -> bool:
    """Whether each of its rows comes from one row of one table, whatever the other rows are."""
    return all(
        each.partition is None and [side.is_optional for side in each.inputs] == [False]
        if isinstance(each, Select)
        else isinstance(each, Scan)
        for each in operators(root)
    )


def with_inputs(sql: str, inputs: list[Input], rows: Callable[[Input], str]) -> str:
    """A query's SQL, with the select that `rows` gives for each of its inputs."""
    steps = ", ".join(f"{each.name} as not materialized ({rows(each)})" for each in inputs)
    return f"with {steps} from ({sql})" if steps else sql


def over(operator: Operator, rows: Callable[[Operator], str | None] = lambda each: None) -> str:
    """An operator's whole SQL. Where `rows` gives a select, that takes an operator's place."""
    if found := rows(operator):
        return found
    if isinstance(operator, Scan):
        return f"from {operator.relation.sql}"
    assert isinstance(operator, Query)
    return with_inputs(operator.sql, operator.inputs, lambda each: over(each.operator, rows))


def operators(root: Operator) -> Iterator[Operator]:
    """Every operator under this one, and itself, once."""
    found = [root]
    for each in found:
        yield each
        for child in each.inputs if isinstance(each, Query) else ():
            if child.operator not in found:
                found.append(child.operator)
