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

-- A month in which nobody came back is 0%; one that is still to come is blank.
cells as (
    select
        cohort,
        customers as cohort_size,
        unnest(generate_series(1, least(12, date_diff('month', cohort, last_month)))) as months_later
    from active
    cross join (select max(month) as last_month from customer_months)
    where active.months_later = 0
    qualify row_number() over (order by cohort desc) <= 18
)

select
    cells.cohort,
    cells.months_later,
    coalesce(active.customers, 0) / cells.cohort_size as retained
from cells
left join active on cells.cohort = active.cohort and cells.months_later = active.months_later
order by cells.months_later
