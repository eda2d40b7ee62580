select
    user_id,
    event_id,
    occurred_at as purchased_at,
    amount,
    channel
from {{ ref('fct_events') }}
where event_name = 'purchase'
qualify row_number() over (partition by user_id order by occurred_at, event_id) = 1
