{# Dividing by 100 would pass through floating point. #}
{% macro cents_to_money(column) -%}
    ({{ column }}::decimal(18, 0) * 0.01)::decimal(18, 2)
{%- endmacro %}
