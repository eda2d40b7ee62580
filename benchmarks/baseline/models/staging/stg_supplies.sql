select id as supply_id, sku as product_id, (cost / 100)::decimal(18, 2) as supply_cost
from {{ source('landing', 'raw_supplies') }}
