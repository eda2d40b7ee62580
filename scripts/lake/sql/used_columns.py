"""Which columns of an input a select may use. It may name too many, and never too few."""

from lake.sql.parsing import Tree, folded, walk
from lake.sql.plan import Input


def used_columns(select: Tree, source: Input) -> dict[str, str]:
    """With their types. There is at least one, since even `count(*)` needs rows."""
    parts, columns = list(walk(select)), dict(source.operator.columns)
    [table] = (part for part in parts if part.get("table_name") == source.name)
    alias = folded(table["alias"] or source.name)
    if table["column_name_alias"] or any(_takes_whole_rows(part, alias) for part in parts):
        return columns
    names = {folded(name) for part in parts for name in _names(part)}
    used = [name for name in columns if name in names] or list(columns)[:1]
    return {name: columns[name] for name in used}


def _names(part: Tree) -> list[str]:
    names = [*part.get("column_names", ()), *part.get("using_columns", ())]
    if part.get("class") == "STAR":
        return [part["relation_name"]]  # `address.*` may be the fields of a struct.
    if part.get("class") == "FUNCTION":
        return [part["catalog"], part["schema"]]  # `city.lower()` is parsed as if in a schema.
    return names


def _takes_whole_rows(part: Tree, alias: str) -> bool:
    is_bare_star = part.get("class") == "STAR" and not part["relation_name"]
    return (
        is_bare_star
        or part.get("class") == "POSITIONAL_REFERENCE"
        or part.get("ref_type") == "NATURAL"
        or part.get("type") == "PIVOT"
        or [folded(name) for name in _names(part)[-1:]] == [alias]  # as in `to_json(orders)`
    )
