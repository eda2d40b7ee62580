select id as order_item_id, order_id, sku as product_id from {{ source('landing', 'raw_items') }}
