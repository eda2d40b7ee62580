with

orders as (
    select * from {{ ref('stg_orders') }}
),

items as (
    select * from {{ ref('fct_order_items') }}
),

-- Grouping and joining by customer too lets each customer's rows be refreshed on their own.
item_totals as (
    select
        customer_id,
        order_id,
        count(*) as item_count,
        sum(supply_cost)::decimal(18, 2) as supply_cost
    from items
    group by customer_id, order_id
),

costed_orders as (
    select
        orders.order_id,
        orders.customer_id,
        orders.store_id,
        orders.ordered_at,
        orders.ordered_at::date as order_date,
        orders.subtotal,
        orders.tax_paid,
        orders.order_total,
        coalesce(item_totals.item_count, 0) as item_count,
        coalesce(item_totals.supply_cost, 0)::decimal(18, 2) as supply_cost
    from orders
    left join item_totals
        on orders.order_id = item_totals.order_id and orders.customer_id = item_totals.customer_id
),

numbered_orders as (
    select
        *,
        (subtotal - supply_cost)::decimal(18, 2) as gross_profit,
        row_number() over (
            partition by customer_id order by ordered_at, order_id
        ) as customer_order_number
    from costed_orders
)

select * from numbered_orders
