with

supplies as (
    select * from {{ ref('stg_supplies') }}
)

select
    product_supply_id,
    supply_id,
    product_id,
    supply_name,
    supply_cost,
    is_perishable
from supplies
