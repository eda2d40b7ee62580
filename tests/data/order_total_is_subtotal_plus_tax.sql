{{ config(meta={'split_by': 'order_date'}) }}

select
    order_id,
    order_date,
    subtotal,
    tax_paid,
    order_total
from {{ ref('fct_orders') }}
where order_total != subtotal + tax_paid
