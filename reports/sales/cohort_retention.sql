with

customer_months as (
    select distinct
        customer_id,
        date_trunc('month', order_date) as month
    from {{ ref('fct_orders') }}
),

cohort_months as (
    select
        month,
        min(month) over (partition by customer_id) as cohort
    from customer_months
),

active as (
    select
        cohort,
        date_diff('month', cohort, month) as months_later,
        count(*) as customers
    from cohort_months
    group by all
),

cohorts as (
    select
        cohort,
        customers as cohort_size,
        date_diff('month', cohort, (select max(seen.month) from customer_months as seen)) as age
    from active
    where months_later = 0
    order by cohort desc
    limit 18
),

-- A month in which nobody came back is 0%; one that is still to come is blank.
cells as (
    select
        cohort,
        cohort_size,
        unnest(generate_series(1, least(12, age))) as months_later
    from cohorts
)

select
    cells.cohort as cohort_month,
    cells.months_later,
    coalesce(active.customers, 0) / cells.cohort_size as retained
from cells
left join active on cells.cohort = active.cohort and cells.months_later = active.months_later
order by cells.months_later
