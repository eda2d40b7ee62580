select
    sales.*,
    dates.sold_on,
    items.category,
    items.brand,
    coalesce(returns.returned_quantity, 0) as returned_quantity,
    coalesce(returns.refund, 0) as refund
from {{ ref('stg_sales') }} as sales
inner join {{ ref('stg_items') }} as items on sales.item_id = items.item_id
left join {{ ref('stg_dates') }} as dates on sales.date_id = dates.date_id
left join {{ ref('stg_returns') }} as returns
    on sales.ticket_id = returns.ticket_id and sales.item_id = returns.item_id
