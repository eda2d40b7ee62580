select
    date_trunc('month', store_days.order_date) as month,
    stores.store_name,
    sum(store_days.revenue) as revenue
from {{ ref('fct_store_days') }} as store_days
left join {{ ref('dim_stores') }} as stores on store_days.store_id = stores.store_id
group by all
order by month, stores.store_name
