{# Prod has a schema per layer. A sandbox holds every layer in its one schema. #}
{% macro generate_schema_name(custom_schema_name, node) -%}
    {{ generate_schema_name_for_env(custom_schema_name, node) }}
{%- endmacro %}
