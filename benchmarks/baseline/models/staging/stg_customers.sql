select id as customer_id, name as customer_name from {{ source('landing', 'raw_customers') }}
