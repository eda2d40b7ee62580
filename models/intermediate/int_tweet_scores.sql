with

tweets as (
    select * from {{ ref('stg_tweets') }}
),

sentiment_words as (
    select * from {{ ref('sentiment_words') }}
),

-- Runs of letters, with an apostrophe allowed inside.
split_tweets as (
    select
        tweet_id,
        regexp_extract_all(replace(lower(tweet_text), '’', ''''), '\pL+(?:''\pL+)?') as words
    from tweets
),

words_in_tweets as (
    select
        tweet_id,
        unnest(words) as word,
        unnest(list_prepend('', words)) as previous_word
    from split_tweets
),

-- "Not good" is a complaint, but "not bad" is no praise.
scored_words as (
    select
        words_in_tweets.tweet_id,
        case
            when words_in_tweets.previous_word in ('not', 'never', 'least', 'isn''t', 'wasn''t')
                then least(-sentiment_words.score, 0)
            else sentiment_words.score
        end as score
    from words_in_tweets
    inner join sentiment_words on words_in_tweets.word = sentiment_words.word
),

summed_by_tweet as (
    select
        tweet_id,
        sum(score)::integer as sentiment_score
    from scored_words
    group by tweet_id
)

select * from summed_by_tweet
