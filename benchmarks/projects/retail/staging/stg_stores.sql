select
    s_store_sk as store_id,
    s_store_name as store_name,
    s_state as state
from {{ source('retail', 'store') }}
