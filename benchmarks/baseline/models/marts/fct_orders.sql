with items as (
    select order_id, count(*) as item_count, sum(supply_cost)::decimal(18, 2) as supply_cost
    from {{ ref('fct_order_items') }}
    group by 1
)

select
    orders.*,
    coalesce(item_count, 0) as item_count,
    coalesce(supply_cost, 0) as supply_cost,
    subtotal - coalesce(supply_cost, 0) as gross_profit,
    row_number() over (
        partition by customer_id order by ordered_at, order_id
    ) as customer_order_number
from {{ ref('stg_orders') }} as orders
left join items using (order_id)
