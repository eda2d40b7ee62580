with visits as (
    select
        customer_id,
        count(*) as visit_count,
        sum(revenue) as lifetime_revenue,
        max(sold_on) as last_visit_on
    from {{ ref('fct_tickets') }}
    group by 1
)

select
    customers.customer_id,
    customers.customer_name,
    customers.email,
    addresses.city,
    addresses.state,
    coalesce(visits.visit_count, 0) as visit_count,
    visits.lifetime_revenue,
    visits.last_visit_on
from {{ ref('stg_customers') }} as customers
left join {{ ref('stg_addresses') }} as addresses on customers.address_id = addresses.address_id
left join visits on customers.customer_id = visits.customer_id
