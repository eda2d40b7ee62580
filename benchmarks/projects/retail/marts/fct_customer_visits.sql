select
    ticket_id,
    customer_id,
    sold_on,
    row_number() over visits as visit_number,
    sold_on - lag(sold_on) over visits as days_since_last_visit,
    sum(revenue) over visits as revenue_to_date
from {{ ref('fct_tickets') }}
where customer_id is not null
window visits as (partition by customer_id order by sold_on, ticket_id)
