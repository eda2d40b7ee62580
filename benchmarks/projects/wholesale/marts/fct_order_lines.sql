select
    lines.order_id || '-' || lines.line_number as order_line_id,
    lines.*,
    orders.customer_id,
    orders.ordered_on,
    products.brand,
    (lines.gross_amount * (1 - lines.discount_rate))::decimal(15, 2) as revenue
from {{ ref('stg_order_lines') }} as lines
inner join {{ ref('stg_orders') }} as orders on lines.order_id = orders.order_id
left join {{ ref('stg_products') }} as products on lines.product_id = products.product_id
