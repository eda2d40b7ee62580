with

products as (
    select * from {{ ref('stg_products') }}
),

product_costs as (
    select * from {{ ref('int_product_costs') }}
),

costed_products as (
    select
        products.product_id,
        products.product_name,
        products.product_type,
        products.product_description,
        products.product_price,
        coalesce(product_costs.supply_cost, 0)::decimal(18, 2) as supply_cost
    from products
    left join product_costs on products.product_id = product_costs.product_id
)

select * from costed_products
