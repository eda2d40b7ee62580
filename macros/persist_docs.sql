{# DuckLake cannot keep a comment on a view's column. #}
{% macro duckdb__persist_docs(relation, model, for_relation, for_columns) -%}
    {{ dbt.default__persist_docs(relation, model, for_relation, for_columns and not relation.is_view) }}
{%- endmacro %}
