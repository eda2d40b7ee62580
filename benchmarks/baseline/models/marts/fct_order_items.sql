with costs as (
    select product_id, sum(supply_cost)::decimal(18, 2) as supply_cost
    from {{ ref('stg_supplies') }}
    group by 1
)

select order_item_id, order_id, product_id, ordered_at, product_price, supply_cost
from {{ ref('stg_order_items') }}
left join {{ ref('stg_orders') }} using (order_id)
left join {{ ref('stg_products') }} using (product_id)
left join costs using (product_id)
