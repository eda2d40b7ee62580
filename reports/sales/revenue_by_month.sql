select
    date_trunc('month', order_date) as month,
    sum(revenue) as revenue,
    sum(gross_profit) as gross_profit
from {{ ref('fct_store_days') }}
group by all
