with

units_per_product as (
    select
        product_id,
        count(*) as units
    from {{ ref('fct_order_items') }}
    group by product_id
)

select
    coalesce(products.product_name, units_per_product.product_id) as product,
    sum(units_per_product.units) as units
from units_per_product
left join {{ ref('dim_products') }} as products
    on units_per_product.product_id = products.product_id
group by all
order by units desc, product asc
limit 25
