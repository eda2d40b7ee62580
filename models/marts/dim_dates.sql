with

store_days as (
    select * from {{ ref('fct_store_days') }}
),

years_with_orders as (
    select
        make_date(year(min(order_date)), 1, 1) as first_day,
        make_date(year(max(order_date)), 12, 31) as last_day
    from store_days
),

days as (
    select unnest(generate_series(first_day, last_day, interval 1 day))::date as date_day
    from years_with_orders
),

described_days as (
    select
        date_day,
        date_trunc('week', date_day)::date as week_start,
        date_trunc('month', date_day)::date as month_start,
        date_trunc('quarter', date_day)::date as quarter_start,
        year(date_day)::integer as calendar_year,
        isodow(date_day)::integer as day_of_week,
        dayname(date_day) as day_name,
        isodow(date_day) >= 6 as is_weekend
    from days
)

select * from described_days
