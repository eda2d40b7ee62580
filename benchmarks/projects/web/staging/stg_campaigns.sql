select
    campaign_id,
    campaign_name,
    channel
from {{ source('web', 'campaigns') }}
