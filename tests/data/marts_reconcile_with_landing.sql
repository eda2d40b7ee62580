-- No row and no cent is lost or doubled between landing and the marts.
with

landed_orders as (
    select
        count(*) as orders,
        coalesce(sum(subtotal), 0) * 0.01 as revenue,
        coalesce(sum(order_total), 0) * 0.01 as paid
    from {{ source('jaffle_store', 'raw_orders') }}
),

landed_rows as (
    select
        (select count(*) from {{ source('jaffle_store', 'raw_items') }}) as items,
        (select count(*) from {{ source('jaffle_store', 'raw_customers') }}) as customers,
        (select count(*) from {{ source('jaffle_store', 'raw_tweets') }}) as tweets
),

items as (
    select
        count(*) as items,
        count(ordered_at) as items_with_orders
    from {{ ref('fct_order_items') }}
),

-- These sum fct_orders, so they vouch for it too.
store_days as (
    select
        coalesce(sum(order_count), 0) as orders,
        coalesce(sum(item_count), 0) as items,
        coalesce(sum(revenue), 0) as revenue
    from {{ ref('fct_store_days') }}
),

customers as (
    select
        count(*) as counted,
        coalesce(sum(lifetime_spend), 0) as paid
    from {{ ref('dim_customers') }}
),

tweets as (
    select count(*) as tweets from {{ ref('fct_tweets') }}
),

figures as (
    select
        unnest([
            { 'figure': 'orders', 'landed': landed_orders.orders, 'built': store_days.orders },
            { 'figure': 'revenue', 'landed': landed_orders.revenue, 'built': store_days.revenue },
            { 'figure': 'paid', 'landed': landed_orders.paid, 'built': customers.paid },
            { 'figure': 'items', 'landed': landed_rows.items, 'built': items.items },
            { 'figure': 'linked', 'landed': items.items_with_orders, 'built': store_days.items },
            { 'figure': 'customers', 'landed': landed_rows.customers, 'built': customers.counted },
            { 'figure': 'tweets', 'landed': landed_rows.tweets, 'built': tweets.tweets }
        ], recursive := true)
    from landed_orders, landed_rows, items, store_days, customers, tweets
)

select * from figures
where landed != built
