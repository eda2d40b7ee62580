select
    date_trunc('month', users.signed_up_at)::date as cohort_month,
    date_trunc('month', sessions.started_at)::date as active_month,
    count(distinct sessions.user_id) as active_users
from {{ ref('fct_sessions') }} as sessions
inner join {{ ref('stg_users') }} as users on sessions.user_id = users.user_id
group by 1, 2
