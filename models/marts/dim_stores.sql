with

stores as (
    select * from {{ ref('stg_stores') }}
),

store_days as (
    select * from {{ ref('fct_store_days') }}
),

store_totals as (
    select
        store_id,
        sum(order_count) as order_count,
        sum(revenue) as revenue
    from store_days
    group by store_id
),

stores_with_totals as (
    select
        stores.store_id,
        stores.store_name,
        stores.opened_at,
        stores.tax_rate,
        coalesce(store_totals.order_count, 0)::bigint as order_count,
        coalesce(store_totals.revenue, 0)::decimal(18, 2) as revenue
    from stores
    left join store_totals on stores.store_id = store_totals.store_id
)

select * from stores_with_totals
