with orders as (
    select
        customer_id,
        count(*) as order_count,
        sum(order_total)::decimal(18, 2) as lifetime_spend,
        min(ordered_at) as first_ordered_at,
        max(ordered_at) as last_ordered_at
    from {{ ref('fct_orders') }}
    group by 1
)

select * from {{ ref('stg_customers') }} left join orders using (customer_id)
