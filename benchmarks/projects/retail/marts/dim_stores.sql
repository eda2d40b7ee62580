select
    stores.store_id,
    stores.store_name,
    stores.state,
    sum(days.revenue) as revenue,
    sum(days.revenue) / sum(sum(days.revenue)) over () as revenue_share
from {{ ref('stg_stores') }} as stores
left join {{ ref('daily_store_sales') }} as days on stores.store_id = days.store_id
group by 1, 2, 3
