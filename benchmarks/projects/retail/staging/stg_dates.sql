select
    d_date_sk as date_id,
    d_date as sold_on
from {{ source('retail', 'date_dim') }}
