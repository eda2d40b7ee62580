"""A dbt project drawn from a seed, and random edits to it. Nothing in it knows about the lake."""

import random
import re
from dataclasses import dataclass, field

SOURCE = "{{ source('feed', 'events') }}"
# Every model gives the columns id, g and n. A and B stand for its parents, and K for a number.
QUERIES = {
    "filter": "select id, g, n from A where n % (K + 2) != 0",
    "macro": "select id, g, {{ bump('n') }} as n from A",
    "macro at run time": "select id, g, {{ late('n') if execute else 'n' }} as n from A",
    "dispatch": "select id, g, {{ adapter.dispatch('shift')('n') }} as n from A",
    "var": "select id, g, n + {{ var('step') }} as n from A",
    "env_var": "select id, g, n + {{ env_var('ST' ~ 'EP') }} as n from A",
    "package macro": "select id, g, {{ helpers.scale('n') }} as n from A",
    "package model": "select id, g, n + factor as n from A, {{ ref('helpers', 'factors') }}",
    "seed": """
        select id, g, n + coalesce(bonus, 0) as n
        from A left join {{ ref('bonuses') }} using (g)""",
    "group": "select min(id) as id, g, sum(n)::bigint % 50 as n from A group by g",
    "join": "select a.id, a.g, a.n + coalesce(b.n, K) as n from A as a left join B as b using (id)",
    "semi join": "select id, g, n from A where g in (select g from B where n > K)",
    "union": "select id, g, n from A union all select id + 100 * K, g, n from B",
    "window": "select id, g, max(n) over (partition by g) as n from A",
    "distinct": "select distinct id // (K + 1) as id, g, n % 3 as n from A",
    # These look at their parent while they compile, so it cannot be ephemeral.
    "run_query": """
        {% set found = run_query('select coalesce(max(n), 0) from ' ~ A_RELATION) %}
        select id, g, n + {{ found[0][0] if execute else 0 }} as n from A""",
    "columns": """
        select id, g, n + {{ adapter.get_columns_in_relation(A_RELATION) | length }} as n from A""",
}
LOOKING = ("run_query", "columns")
TESTS = (
    {"unique": {"column_name": "id"}},
    {"not_null": {"column_name": "g"}},
    {"accepted_values": {"column_name": "g", "values": ["a", "b", "c"]}},
    {"relationships": {"column_name": "id", "to": "ref('base')", "field": "id"}},
    {"at_most": {"column_name": "n", "most": "{{ ceiling() }}"}},
)
TEST_CONFIGS = (
    {},
    {"where": "n > 10"},
    {"limit": 1},
    {"store_failures": True},
    {"error_if": ">3", "warn_if": ">1"},
    {"fail_calc": "count(*) - 1", "error_if": ">2"},
)
# Their rows depend on the runs before, and not only on today's inputs.
WITH_HISTORY = {
    "models/appended.sql": """
        {{ config(materialized='incremental') }}
        -- depends_on: {{ ref('bonuses') }}
        select id, g, n from {{ ref('base') }}
        {% if is_incremental() %}
        where id not in (select id from {{ this }}) and g in (select g from {{ ref('bonuses') }})
        {% endif %}""",
    "models/merged.sql": """
        {{ config(materialized='incremental', unique_key='id') }}
        select id, g, n + {{ var('step') }} as n from {{ ref('base') }}""",
    "snapshots/versions.sql": """
        {% snapshot versions %}
        {{ config(unique_key='id', strategy='check', check_cols=['g', 'n']) }}
        select id, g, n from {{ ref('base') }}
        {% endsnapshot %}""",
}


@dataclass
class Model:
    query: str
    parents: list[str]
    number: int
    config: dict = field(default_factory=dict)


class RandomProject:
    def __init__(self, seed):
        self.random = random.Random(seed)
        names = ("bump", "late", "shift", "step", "env", "scale", "factor", "ceiling", "hook")
        self.numbers = dict.fromkeys((*names, "columns"), 1)
        self.bonuses = {"a": 1, "b": 2}
        self.models = {}
        self.tests = {}
        self.count = 0
        for _ in range(9):
            self.add_model()
        for _ in range(8):
            self.add_test()

    def edit(self):
        """Makes one edit, and says which."""
        edits = [self.change_number] * 5 + [self.change_query, self.change_config] * 2
        edits += [self.change_seed, self.add_model, self.remove_model, self.add_test]
        edit = self.random.choice(edits)
        return f"{edit.__name__} {edit()}"

    def change_number(self):
        name = self.random.choice(list(self.numbers))
        self.numbers[name] = self.numbers[name] % 4 + 1
        return name

    def change_seed(self):
        self.bonuses[group := self.random.choice("abcd")] = self.random.randrange(9)
        return group

    def change_query(self):
        name = self.random.choice(list(self.models))
        self.models[name].query = self.random.choice(list(QUERIES))
        self.models[name].number = self.random.randrange(4)
        return name

    def change_config(self):
        name = self.random.choice(list(self.models))
        config = {"materialized": self.random.choice(["table", "table", "view", "ephemeral"])}
        if config["materialized"] == "table" and self.random.random() < 0.25:
            config["post_hook"] = "delete from {{ this }} where id % 5 = {{ hook() }}"
        self.models[name].config = config
        return name

    def add_model(self):
        parents = self.random.choices(["base", *self.models], k=2)
        query, number = self.random.choice(list(QUERIES)), self.random.randrange(4)
        kind = self.random.choice(["table", "table", "table", "view", "ephemeral"])
        self.models[name := self._new_name("m")] = Model(
            query, parents, number, {"materialized": kind}
        )
        return name

    def remove_model(self):
        if len(self.models) < 5:
            return None
        name, _ = self.models.popitem()  # Nothing reads the newest.
        self.tests = {test: each for test, each in self.tests.items() if each[0] != name}
        return name

    def add_test(self):
        [(kind, arguments)] = self.random.choice(TESTS).items()
        severity = self.random.choice(["warn", "warn", "error"])
        config = {"severity": severity, **self.random.choice(TEST_CONFIGS)}
        name = self._new_name("check_")
        test = {kind: {"name": name, "arguments": arguments, "config": config}}
        self.tests[name] = self.random.choice(list(self.models)), test
        return name

    def excuse(self, name):
        """Makes a failing test only warn, as its owner might."""
        [details] = self.tests[name][1].values()
        details["config"]["severity"] = "warn"

    def delivery(self, count):
        """CSV rows, new and corrected."""
        ids = self.random.sample(range(40), count)
        groups = self.random.choices(["a", "b", "c", "d", ""], [9, 9, 9, 1, 1], k=count)
        rows = (f"{i},{g},{self.random.randrange(20)}\n" for i, g in zip(ids, groups, strict=True))
        return "id,g,n\n" + "".join(rows)

    @property
    def env(self):
        return {"STEP": str(self.numbers["env"])}

    def files(self):
        """By name, each file's text, or a dict for YAML."""
        numbers = self.numbers
        extra = "".join(f", {n} as extra_{n}" for n in range(numbers["columns"]))
        macros = {
            "bump(n)": f"{{{{ n }}}} + {numbers['bump']}",
            "late(n)": f"{{{{ n }}}} + {numbers['late']}",
            "default__shift(n)": f"{{{{ n }}}} + {numbers['shift']}",
            "ceiling()": numbers["ceiling"] * 15,
            "hook()": numbers["hook"],
        }
        return {
            "dbt_project.yml": {
                "name": "drawn",
                "profile": "drawn",
                "flags": {"send_anonymous_usage_stats": False},
                "vars": {"step": numbers["step"]},
            },
            "packages.yml": {"packages": [{"local": "../helpers"}]},
            "../helpers/dbt_project.yml": {
                "name": "helpers",
                "vars": {"factor": numbers["factor"]},
            },
            "../helpers/models/factors.sql": "select {{ var('factor') }} as factor",
            "../helpers/macros/scale.sql": _macro("scale(n)", f"{{{{ n }}}} * {numbers['scale']}"),
            "macros/all.sql": "\n".join(_macro(*each) for each in macros.items()),
            "tests/generic/at_most.sql": """
                {% test at_most(model, column_name, most) %}
                select * from {{ model }} where {{ column_name }} > {{ most }}
                {% endtest %}""",
            "seeds/bonuses.csv": "g,bonus\n"
            + "".join(f"{g},{n}\n" for g, n in self.bonuses.items()),
            "models/base.sql": f"select id, g, n{extra} from {SOURCE}",
            "models/properties.yml": self._properties(),
            **{f"models/{name}.sql": self._sql(model) for name, model in self.models.items()},
            **WITH_HISTORY,
        }

    def _sql(self, model):
        first, second = model.parents
        is_ephemeral = first != "base" and self.models[first].config["materialized"] == "ephemeral"
        if model.query in LOOKING and is_ephemeral:
            first = "base"
        words = {
            "A": f"{{{{ ref('{first}') }}}}",
            "B": f"{{{{ ref('{second}') }}}}",
            "K": str(model.number),
            "A_RELATION": f"ref('{first}')",
        }
        sql = re.sub(r"\b(A_RELATION|[ABK])\b", lambda word: words[word[0]], QUERIES[model.query])
        return f"{{{{ config({model.config!r}) }}}}\n{sql}"

    def _properties(self):
        types = {"id": "bigint", "g": "varchar", "n": "bigint"}
        events = {
            "name": "events",
            "config": {"meta": {"landing": {"mode": "merge", "key": ["id"]}}},
            "columns": [{"name": name, "data_type": kind} for name, kind in types.items()],
        }
        tests = {}
        for model, test in self.tests.values():
            tests.setdefault(model, []).append(test)
        return {
            "sources": [{"name": "feed", "schema": "landing_feed", "tables": [events]}],
            "models": [{"name": model, "data_tests": own} for model, own in tests.items()],
        }

    def _new_name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"


def _macro(signature, body):
    return f"{{% macro {signature} %}}{body}{{% endmacro %}}"
