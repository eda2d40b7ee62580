select
    order_id,
    customer_id,
    row_number() over history as order_number,
    ordered_on - lag(ordered_on) over history as days_since_last_order
from {{ ref('fct_orders') }}
window history as (partition by customer_id order by ordered_on, order_id)
