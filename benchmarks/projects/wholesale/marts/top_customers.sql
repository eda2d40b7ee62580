select
    nation,
    customer_id,
    lifetime_revenue
from {{ ref('dim_customers') }}
qualify row_number() over (partition by nation order by lifetime_revenue desc, customer_id) <= 10
