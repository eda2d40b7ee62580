with

source as (
    select * from {{ source('jaffle_store', 'raw_orders') }}
),

renamed as (
    select
        id as order_id,
        customer as customer_id,
        store_id,
        ordered_at,
        {{ cents_to_money('subtotal') }} as subtotal,
        {{ cents_to_money('tax_paid') }} as tax_paid,
        {{ cents_to_money('order_total') }} as order_total
    from source
)

select * from renamed
