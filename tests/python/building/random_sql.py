"""Random queries and edits. Every relation has the columns a, b, c, s, f and i.

Each query gives one result only, so no window leaves a tie to chance. `f` and `i` hold values
that differ but compare equal.
"""

TABLES = ["s.t0", "s.t1", "s.t2"]
ALL = "a, b, c, s, f, i"
_REST = "min(s) as s, min(f::varchar)::double as f, min(i::varchar)::interval as i"
_PLAIN = "a, b, c, s, 1::double as f, interval 1 day as i"
_MIXED = "l.s, r.f, l.i"

# {x}, {y} and {z} are relations. {p} and {q} are two of a, b and c, and {r} is any of them.
OPERATORS = {
    "filter": "select * from {x} where {p} % 3 != 1 or s = 'k1'",
    "rename": "select {q} as a, {p} as b, {r} as c, s, f, i from {x}",
    "compute": "select {p} // 2 as a, coalesce({q}, 3) as b, c, f::varchar as s, f, i from {x}",
    "lateral alias": "select {p} as k, k + 1 as a, b, c, s, f, i from {x} where k != 2",
    "replace": "select * replace ({p} + 1 as {q}) from {x}",
    "constant": "select 4 as a, {p} as b, c, 'k2' as s, f, i from {x}",
    "lambda": "select a, b, list_transform([{p}], lambda v: v + 1)[1] as c, s, f, i from {x}",
    "unnest": "select a, unnest([{p}, {q}]) as b, c, s, f, i from {x}",
    "lateral unnest": "select a, u.v as b, c, s, f, i from {x} l, unnest([{p}, {q}]) as u(v)",
    "union all": f"select {ALL} from {{x}} union all select b, a, c::bigint, s, f, i from {{y}}",
    "union by name": "from {x} union all by name select {p} as b, c as a, s, f, i from {y}",
    "union": f"select {_PLAIN} from {{x}} union select {_PLAIN} from {{y}}",
    "except": f"select {_PLAIN} from {{x}} except all select {_PLAIN} from {{y}} where {{p}} > 5",
    "inner join": f"select l.a, r.b, l.c, {_MIXED} from {{x}} l join {{y}} r on l.{{p}} = r.{{r}}",
    "left join": f"select l.a, r.b, r.c, {_MIXED} from {{x}} l left join {{y}} r "
    "on l.{p} = r.{r} and r.{q} > 1",
    "left join, coalesced": f"select coalesce(r.a, 0) as a, r.b, l.c, {_MIXED} from {{x}} l "
    "left join {y} r on l.{p} = r.{r} and l.s = r.s",
    "right join": f"select l.a, r.b, l.c, {_MIXED} from {{x}} l right join {{y}} r "
    "on l.{p} = r.{r} + 1",
    "using": "select * from {x} left join (select {p}, max(s) m from {y} group by 1) using ({p})",
    "comma join": f"select r.a, l.b, r.c, {_MIXED} from {{x}} l, {{y}} r where l.{{p}} = r.{{r}}",
    "three joins": f"select l.a, r.b, t.c, {_MIXED} from {{x}} l left join {{y}} r "
    "on l.{p} = r.{r} left join {z} t on r.{q} = t.a and r.s = t.s",
    "left then inner": f"select t.a, r.b, l.c, {_MIXED} from {{x}} l left join {{y}} r "
    "on l.{p} = r.{r} join {z} t on r.{q} = t.b and t.s = l.s",
    "semi join": "select l.* from {x} l semi join {y} r on l.{p} = r.{r} and r.s > l.s",
    "anti join": "select l.* from {x} l anti join {y} r on l.{p} = r.{r} and r.s = l.s",
    "exists": "from {x} l where exists (select 1 from {y} r where r.{r} = l.{p} and r.{q} > l.c)",
    "not exists": "from {x} l where not exists (from {y} r where l.{p} = r.{r} and s = 'k1')",
    "in": "from {x} where {p} in (select {r} from {y} where s < 'k2')",
    "scalar": "select a, b, (select count(*) from {y} r where r.{r} = l.{p}) as c, s, f, i "
    "from {x} l",
    "group": f"select {{p}} as a, count(*) b, sum({{q}})::int c, {_REST} from {{x}} group by 1",
    "group by two": f"select {{p}} // 2 as a, {{q}} as b, median(c)::int as c, {_REST} from {{x}} "
    "group by all having count(*) < 3",
    "group a join": "select r.{q} as a, l.b, count(*) as c, max(l.s) as s, 1::double as f, "
    "interval 1 day as i from {x} l left join {y} r on l.{p} = r.{r} group by r.{q}, l.b",
    "shadowed group": f"select a // 3 as a, count(*) as b, 1 as c, {_REST} from {{x}} group by a",
    "partial rollup": f"select {{p}} as a, {{q}} as b, count(*) as c, {_REST} from {{x}} l "
    "group by l.{p}, rollup (l.{q})",
    "distinct": "select distinct {p} a, {q} b, 1 as c, s, 1::double as f, interval 1 day as i "
    "from {x}",
    "distinct on": f"select distinct on ({{p}}) {_PLAIN} from {{x}} order by a, b, c, s",
    "window": "select a, b, sum(l.c) over (partition by l.{p} order by l.{q})::int as c, s, f, i "
    "from {x} l",
    "window on a join": "select a, b, sum(b) over (partition by a order by s)::int as c, s, "
    "1::double as f, interval 1 day as i from (select l.a, r.b, l.s from {x} l left join {y} r "
    "on l.{p} = r.{r}) where b != 3 or s = 'k0'",
    "qualify": "from {x} qualify rank() over (partition by {p}, s order by {q}) = 1",
}
# By their reasons, those that need all rows.
WHOLE = {
    "limit": f"select {_PLAIN} from {{x}} order by all limit 9",
    "full join": f"select l.a, r.b, l.c, {_MIXED} from {{x}} l full join {{y}} r on l.a = r.b",
    "count() spans all rows": "select a, b, count(*) over () as c, s, f, i from {x}",
    "an aggregate spans all rows": f"select 1 as a, geomean(b + 1)::int > 2 as t, t::int as b, "
    f"count(*) as c, {_REST} from {{x}}",
    "no equality": "from {x} where {p} not in (select {r} from {y} where s = 'k0')",
    "no key in common": "select a, rank() over (partition by l.a order by l.b) as b, "
    "count(*) over (partition by l.b) as c, s, f, i from {x} l",
}
_IN_ORDER = [OPERATORS["window"], OPERATORS["window on a join"]]  # They need no select on top.


def filled(rng, template, inputs):
    p, q = rng.sample("abc", 2)
    body = template.format(p=p, q=q, r=rng.choice("abc"), **dict(zip("xyz", inputs, strict=True)))
    return body if template in _IN_ORDER else f"select {ALL} from ({body})"


def query(rng, relations, depth):
    """Operators on top of each other, as CTEs."""
    names, steps = list(relations), []
    for number in range(depth):
        template = rng.choice(list((WHOLE if rng.random() < 0.04 else OPERATORS).values()))
        inputs = [rng.choice(names) for _ in range(3)]
        if steps:
            inputs[rng.randrange(2) if "{y}" in template else 0] = names[-1]
        steps.append(f"step{number} as ({filled(rng, template, inputs)})")
        names.append(f"step{number}")
    return f"with {', '.join(steps)} select * from {names[-1]}"


def _number(rng):
    return rng.choice([*range(14), "null"])


def _row(rng):
    text = rng.choice(["'k0'", "'k1'", "'k2'", "'it''s'", "null"])
    double = rng.choice(["'0.0'", "'-0.0'", "'0.1'", "'nan'", "null"])
    interval = rng.choice(["'30 days'", "'1 month'", "null"])
    return f"({_number(rng)}, {_number(rng)}, {_number(rng)}, {text}, {double}, {interval})"


def tables(rng):
    for name, rows in zip(TABLES, (30, 20, 10), strict=True):
        yield f"create table {name} (a int, b int, c int, s varchar, f double, i interval)"
        yield f"insert into {name} values {', '.join(_row(rng) for _ in range(rows))}"


def edit(rng, table):
    some = f"{rng.choice('abc')} is not distinct from {_number(rng)}"
    return rng.choice(
        [
            f"insert into {table} values {_row(rng)}, {_row(rng)}",
            f"insert into {table} from {table} where {some}",
            f"delete from {table} where {some}",
            f"update {table} set {rng.choice('abc')} = {_number(rng)} where {some}",
            f"update {table} set f = -f, i = '1 month' where {some}",
        ]
    )
