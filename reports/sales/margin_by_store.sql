select
    stores.store_name,
    sum(store_days.gross_profit) / sum(store_days.revenue) as gross_margin
from {{ ref('fct_store_days') }} as store_days
left join {{ ref('dim_stores') }} as stores on store_days.store_id = stores.store_id
group by all
order by gross_margin desc, stores.store_name asc
