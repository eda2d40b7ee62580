select
    *,
    rank() over (partition by sales_month, category order by revenue desc) as brand_rank
from {{ ref('monthly_brand_sales') }}
qualify brand_rank <= 3
