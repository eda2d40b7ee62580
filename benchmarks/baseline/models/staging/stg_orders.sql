select
    id as order_id,
    customer as customer_id,
    store_id,
    ordered_at,
    (subtotal / 100)::decimal(18, 2) as subtotal,
    (tax_paid / 100)::decimal(18, 2) as tax_paid,
    (order_total / 100)::decimal(18, 2) as order_total
from {{ source('landing', 'raw_orders') }}
