select
    md5(user_id || '-' || session_number) as session_id,
    user_id,
    session_number,
    min(occurred_at) as started_at,
    max(occurred_at) as ended_at,
    count(*) as event_count,
    arg_min(page_path, (occurred_at, event_id)) as landing_page,
    coalesce(sum(amount), 0) as revenue
from {{ ref('int_sessionized_events') }}
group by user_id, session_number
