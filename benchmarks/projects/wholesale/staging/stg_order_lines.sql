select
    l_orderkey as order_id,
    l_linenumber as line_number,
    l_partkey as product_id,
    l_suppkey as supplier_id,
    l_quantity::integer as quantity,
    l_extendedprice::decimal(15, 2) as gross_amount,
    l_discount::decimal(3, 2) as discount_rate,
    l_returnflag = 'R' as is_returned,
    l_shipdate as shipped_on,
    l_commitdate as promised_on,
    l_receiptdate as received_on,
    lower(l_shipmode) as ship_mode
from {{ source('wholesale', 'lineitem') }}
