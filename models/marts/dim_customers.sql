with

customers as (
    select * from {{ ref('stg_customers') }}
),

orders as (
    select * from {{ ref('fct_orders') }}
),

order_totals as (
    select
        customer_id,
        count(*) as order_count,
        sum(order_total) as lifetime_spend,
        min(ordered_at) as first_ordered_at,
        max(ordered_at) as last_ordered_at
    from orders
    group by customer_id
),

customers_with_totals as (
    select
        customers.customer_id,
        customers.customer_name,
        coalesce(order_totals.order_count, 0) as order_count,
        coalesce(order_totals.lifetime_spend, 0)::decimal(18, 2) as lifetime_spend,
        order_totals.first_ordered_at,
        order_totals.last_ordered_at
    from customers
    left join order_totals on customers.customer_id = order_totals.customer_id
)

select * from customers_with_totals
