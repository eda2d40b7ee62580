select
    event_date,
    country,
    count(distinct user_id) as active_users,
    count(*) as event_count
from {{ ref('fct_events') }}
group by 1, 2
