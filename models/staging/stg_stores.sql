with

source as (
    select * from {{ source('jaffle_store', 'raw_stores') }}
),

renamed as (
    select
        id as store_id,
        name as store_name,
        opened_at,
        tax_rate
    from source
)

select * from renamed
