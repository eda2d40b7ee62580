select
    event_id,
    user_id,
    lower(event_name) as event_name,
    split_part(page, '?', 1) as page_path,
    campaign_id,
    occurred_at,
    occurred_at::date as event_date,
    amount::decimal(9, 2) as amount
from {{ source('web', 'events') }}
