select
    c_customer_sk as customer_id,
    c_current_addr_sk as address_id,
    c_first_name || ' ' || c_last_name as customer_name,
    lower(c_email_address) as email
from {{ source('retail', 'customer') }}
