{{ config(materialized='ephemeral') }}

with gaps as (
    select
        *,
        coalesce(
            occurred_at - lag(occurred_at) over (partition by user_id order by occurred_at, event_id)
            > interval 30 minute,
            true
        ) as is_session_start
    from {{ ref('stg_events') }}
)

select
    *,
    sum(is_session_start::int) over (
        partition by user_id order by occurred_at, event_id
    )::int as session_number
from gaps
