select
    n_nationkey as nation_id,
    n_name as nation
from {{ source('wholesale', 'nation') }}
