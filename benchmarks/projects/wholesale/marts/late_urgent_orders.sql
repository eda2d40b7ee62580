select
    orders.order_id,
    orders.customer_id,
    orders.ordered_on
from {{ ref('stg_orders') }} as orders
where orders.priority = '1-URGENT' and exists (
    select 1 from {{ ref('stg_order_lines') }} as lines
    where lines.order_id = orders.order_id and lines.received_on > lines.promised_on + 30
)
