with

supplies as (
    select * from {{ ref('stg_supplies') }}
),

-- Joining supplies straight to items would repeat each item once per supply.
summed_by_product as (
    select
        product_id,
        sum(supply_cost)::decimal(18, 2) as supply_cost
    from supplies
    group by product_id
)

select * from summed_by_product
