select
    o_orderkey as order_id,
    o_custkey as customer_id,
    o_orderstatus as status,
    o_orderdate as ordered_on,
    o_orderpriority as priority
from {{ source('wholesale', 'orders') }}
