select
    ordered_on,
    nation,
    count(*) as order_count,
    count(distinct customer_id) as customer_count,
    sum(revenue) as revenue
from {{ ref('fct_orders') }}
group by 1, 2
