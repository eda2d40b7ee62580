with

customer_months as (
    select
        customer_id,
        date_trunc('month', order_date) as month,
        bool_or(customer_order_number = 1) as is_new
    from {{ ref('fct_orders') }}
    group by all
)

select
    month,
    count(*) filter (where not is_new) as returning_customers,
    count(*) filter (where is_new) as new_customers
from customer_months
group by month
