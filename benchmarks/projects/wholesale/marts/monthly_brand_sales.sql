select
    date_trunc('month', ordered_on)::date as sales_month,
    brand,
    sum(revenue) as revenue,
    sum(revenue) filter (where is_returned) as returned_revenue
from {{ ref('fct_order_lines') }}
group by 1, 2
