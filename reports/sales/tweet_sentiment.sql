select
    date_trunc('month', tweeted_at) as month,
    count(*) filter (where sentiment = 'positive') as positive,
    count(*) filter (where sentiment = 'negative') as negative,
    count(*) filter (where sentiment = 'neutral') as neutral
from {{ ref('fct_tweets') }}
group by all
