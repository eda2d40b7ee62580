select
    date_trunc('month', sold_on)::date as sales_month,
    category,
    brand,
    sum(quantity)::bigint as units_sold,
    sum(revenue) as revenue,
    sum(profit) as profit
from {{ ref('fct_sales') }}
where sold_on is not null
group by 1, 2, 3
