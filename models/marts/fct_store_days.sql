with

orders as (
    select * from {{ ref('fct_orders') }}
),

daily_totals as (
    select
        store_id::varchar || ':' || order_date::varchar as store_day_id,
        store_id,
        order_date,
        count(*) as order_count,
        count(*) filter (where customer_order_number = 1) as new_customer_count,
        sum(item_count)::bigint as item_count,
        sum(subtotal)::decimal(18, 2) as revenue,
        sum(tax_paid)::decimal(18, 2) as tax_paid,
        sum(gross_profit)::decimal(18, 2) as gross_profit
    from orders
    group by store_id, order_date
)

select * from daily_totals
