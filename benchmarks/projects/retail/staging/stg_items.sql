select
    i_item_sk as item_id,
    i_product_name as item_name,
    i_brand as brand,
    coalesce(i_category, 'Unknown') as category,
    i_current_price::decimal(9, 2) as list_price
from {{ source('retail', 'item') }}
