with activity as (
    select
        customer_id,
        count(*) as order_count,
        sum(revenue) as lifetime_revenue,
        min(ordered_on) as first_ordered_on
    from {{ ref('fct_orders') }}
    group by 1
)

select
    customers.*,
    coalesce(activity.order_count, 0) as order_count,
    activity.lifetime_revenue,
    activity.first_ordered_on
from {{ ref('int_customers') }} as customers
left join activity using (customer_id)
