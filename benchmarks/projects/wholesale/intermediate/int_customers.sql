select
    customers.*,
    nations.nation
from {{ ref('stg_customers') }} as customers
left join {{ ref('stg_nations') }} as nations using (nation_id)
