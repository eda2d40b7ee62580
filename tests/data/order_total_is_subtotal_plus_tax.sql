select
    order_id,
    customer_id,
    subtotal,
    tax_paid,
    order_total
from {{ ref('fct_orders') }}
where order_total != subtotal + tax_paid
