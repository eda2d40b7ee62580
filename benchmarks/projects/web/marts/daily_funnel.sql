select
    event_date,
    channel,
    count(distinct user_id) filter (where event_name = 'page_view') as visitors,
    count(distinct user_id) filter (where event_name = 'add_to_cart') as shoppers,
    count(distinct user_id) filter (where event_name = 'purchase') as buyers,
    sum(amount) as revenue
from {{ ref('fct_events') }}
group by 1, 2
