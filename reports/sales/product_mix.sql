with

units_per_product as (
    select
        product_id,
        count(*) as units
    from {{ ref('fct_order_items') }}
    group by product_id
)

select
    -- Two products may share a name, and each must stay a bar of its own.
    case
        when count(*) over (partition by products.product_name) = 1
            then coalesce(products.product_name, units_per_product.product_id)
        else concat(products.product_name, ' (', units_per_product.product_id, ')')
    end as product,
    units_per_product.units
from units_per_product
left join {{ ref('dim_products') }} as products
    on units_per_product.product_id = products.product_id
order by units_per_product.units desc, product asc
limit 25
