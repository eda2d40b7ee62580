with sold as (
    select
        item_id,
        sum(quantity)::bigint as units_sold,
        sum(returned_quantity)::bigint as units_returned
    from {{ ref('fct_sales') }}
    group by 1
)

select
    items.*,
    sold.units_sold,
    round(sold.units_returned / nullif(sold.units_sold, 0), 4) as return_rate
from {{ ref('stg_items') }} as items
left join sold using (item_id)
