select
    date_trunc('month', order_date) as month,
    sum(gross_profit) / sum(revenue) as gross_margin
from {{ ref('fct_store_days') }}
group by all
