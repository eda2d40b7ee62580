select
    sr_ticket_number as ticket_id,
    sr_item_sk as item_id,
    sr_return_quantity as returned_quantity,
    sr_return_amt::decimal(9, 2) as refund
from {{ source('retail', 'store_returns') }}
