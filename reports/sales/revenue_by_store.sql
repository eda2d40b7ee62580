with

-- Two stores may share a name, and each must stay a series of its own.
named_stores as (
    select
        store_id,
        revenue,
        case
            when count(*) over (partition by store_name) = 1 then store_name
            else store_name || ' (' || store_id || ')'
        end as store_name
    from {{ ref('dim_stores') }}
),

stores as (
    select
        store_id,
        case
            when row_number() over (order by revenue desc, store_id asc) <= 11 then store_name
        end as store_name
    from named_stores
)

select
    date_trunc('month', store_days.order_date) as month,
    coalesce(stores.store_name, 'Other stores') as store_name,
    sum(store_days.revenue) as revenue
from {{ ref('fct_store_days') }} as store_days
left join stores on store_days.store_id = stores.store_id
group by all
order by month asc, revenue desc
