with totals as (
    select
        order_id,
        count(*) as line_count,
        sum(revenue)::decimal(15, 2) as revenue,
        max(received_on) as completed_on
    from {{ ref('fct_order_lines') }}
    group by 1
)

select
    orders.*,
    customers.segment,
    customers.nation,
    totals.line_count,
    totals.revenue,
    totals.completed_on
from {{ ref('stg_orders') }} as orders
left join totals using (order_id)
left join {{ ref('int_customers') }} as customers using (customer_id)
