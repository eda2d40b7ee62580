with activity as (
    select
        user_id,
        count(*) as session_count,
        max(ended_at) as last_seen_at,
        sum(revenue) as lifetime_revenue
    from {{ ref('fct_sessions') }}
    group by 1
)

select
    users.*,
    coalesce(activity.session_count, 0) as session_count,
    activity.last_seen_at,
    coalesce(activity.lifetime_revenue, 0) as lifetime_revenue
from {{ ref('stg_users') }} as users
left join activity on users.user_id = activity.user_id
