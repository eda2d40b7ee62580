select
    sku as product_id,
    name as product_name,
    type as product_type,
    description as product_description,
    (price / 100)::decimal(18, 2) as product_price
from {{ source('landing', 'raw_products') }}
