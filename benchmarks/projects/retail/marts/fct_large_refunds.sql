select
    tickets.ticket_id,
    tickets.customer_id,
    tickets.revenue,
    tickets.refund
from {{ ref('fct_tickets') }} as tickets
where exists (
    select 1 from {{ ref('stg_returns') }} as returns
    where returns.ticket_id = tickets.ticket_id and returns.refund > 2000
)
