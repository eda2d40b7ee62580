with sold as (
    select
        product_id,
        sum(quantity)::bigint as units_sold,
        sum(revenue) as revenue
    from {{ ref('fct_order_lines') }}
    group by 1
)

select
    products.*,
    sold.units_sold,
    sold.revenue
from {{ ref('stg_products') }} as products
left join sold using (product_id)
