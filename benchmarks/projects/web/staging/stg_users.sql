select
    user_id,
    country,
    plan,
    signed_up_at
from {{ source('web', 'users') }}
