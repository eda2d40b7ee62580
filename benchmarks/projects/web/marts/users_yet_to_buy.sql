select
    user_id,
    plan,
    session_count
from {{ ref('dim_users') }} as users
where not exists (
    select 1 from {{ ref('fct_first_purchases') }} as purchases
    where purchases.user_id = users.user_id
)
