select
    events.*,
    users.country,
    coalesce(campaigns.channel, 'direct') as channel
from {{ ref('stg_events') }} as events
left join {{ ref('stg_users') }} as users on events.user_id = users.user_id
left join {{ ref('stg_campaigns') }} as campaigns on events.campaign_id = campaigns.campaign_id
