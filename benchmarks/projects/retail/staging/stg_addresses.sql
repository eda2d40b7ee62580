select
    ca_address_sk as address_id,
    ca_city as city,
    ca_state as state
from {{ source('retail', 'customer_address') }}
