with

source as (
    select * from {{ source('jaffle_store', 'raw_supplies') }}
),

renamed as (
    select
        id || ':' || sku as product_supply_id,
        id as supply_id,
        sku as product_id,
        name as supply_name,
        {{ cents_to_money('cost') }} as supply_cost,
        perishable as is_perishable
    from source
)

select * from renamed
