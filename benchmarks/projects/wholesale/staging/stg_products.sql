select
    p_partkey as product_id,
    p_name as product_name,
    p_brand as brand,
    p_retailprice::decimal(15, 2) as list_price
from {{ source('wholesale', 'part') }}
