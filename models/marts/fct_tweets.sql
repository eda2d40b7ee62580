with

tweets as (
    select * from {{ ref('stg_tweets') }}
),

scores as (
    select * from {{ ref('int_tweet_scores') }}
),

scored_tweets as (
    select
        tweets.tweet_id,
        tweets.customer_id,
        tweets.tweeted_at,
        tweets.tweet_text,
        coalesce(scores.sentiment_score, 0) as sentiment_score,
        case
            when scores.sentiment_score > 0 then 'positive'
            when scores.sentiment_score < 0 then 'negative'
            else 'neutral'
        end as sentiment
    from tweets
    left join scores on tweets.tweet_id = scores.tweet_id
)

select * from scored_tweets
