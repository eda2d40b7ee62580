select
    sold_on,
    store_id,
    count(*) as ticket_count,
    count(distinct customer_id) as customer_count,
    sum(revenue) as revenue,
    median(revenue) as median_ticket
from {{ ref('fct_tickets') }}
where sold_on is not null
group by all
