with tickets as (
    select
        ticket_id,
        max(customer_id) as customer_id,
        max(store_id) as store_id,
        max(sold_on) as sold_on,
        count(*) as line_count,
        sum(revenue) as revenue,
        sum(refund) as refund
    from {{ ref('fct_sales') }}
    group by 1
)

select
    tickets.*,
    customers.customer_name
from tickets
left join {{ ref('stg_customers') }} as customers using (customer_id)
