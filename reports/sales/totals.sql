select
    sum(revenue) as revenue,
    sum(gross_profit) as gross_profit,
    sum(gross_profit) / sum(revenue) as gross_margin,
    sum(order_count) as orders,
    sum(revenue) / sum(order_count) as average_order_value,
    sum(new_customer_count) as customers
from {{ ref('fct_store_days') }}
