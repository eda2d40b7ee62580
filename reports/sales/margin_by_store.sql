with

margins as (
    select
        store_id,
        sum(gross_profit) / sum(revenue) as gross_margin
    from {{ ref('fct_store_days') }}
    group by store_id
)

select
    -- Two stores may share a name, and each must stay a bar of its own.
    case
        when count(*) over (partition by stores.store_name) = 1 then stores.store_name
        else concat(stores.store_name, ' (', margins.store_id, ')')
    end as store_name,
    margins.gross_margin
from margins
left join {{ ref('dim_stores') }} as stores on margins.store_id = stores.store_id
order by margins.gross_margin desc, store_name asc
