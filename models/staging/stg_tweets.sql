with

source as (
    select * from {{ source('jaffle_store', 'raw_tweets') }}
),

renamed as (
    select
        id as tweet_id,
        user_id as customer_id,
        tweeted_at,
        content as tweet_text
    from source
)

select * from renamed
