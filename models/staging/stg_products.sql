with

source as (
    select * from {{ source('jaffle_store', 'raw_products') }}
),

renamed as (
    select
        sku as product_id,
        name as product_name,
        type as product_type,
        description as product_description,
        {{ cents_to_money('price') }} as product_price
    from source
)

select * from renamed
