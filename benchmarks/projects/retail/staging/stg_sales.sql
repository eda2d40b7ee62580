select
    ss_ticket_number as ticket_id,
    ss_item_sk as item_id,
    ss_sold_date_sk as date_id,
    ss_customer_sk as customer_id,
    ss_store_sk as store_id,
    ss_promo_sk as promotion_id,
    ss_quantity as quantity,
    ss_sales_price::decimal(9, 2) as unit_price,
    ss_ext_discount_amt::decimal(9, 2) as discount,
    ss_net_paid::decimal(9, 2) as revenue,
    ss_net_profit::decimal(9, 2) as profit
from {{ source('retail', 'store_sales') }}
