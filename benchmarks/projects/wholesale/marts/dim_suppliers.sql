select
    suppliers.supplier_id,
    suppliers.supplier_name,
    count(lines.order_id) as line_count,
    count(*) filter (where lines.received_on > lines.promised_on) as late_line_count
from {{ ref('stg_suppliers') }} as suppliers
left join {{ ref('stg_order_lines') }} as lines on suppliers.supplier_id = lines.supplier_id
group by 1, 2
