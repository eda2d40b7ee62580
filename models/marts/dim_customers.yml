models:
  - name: dim_customers
    description: One row per customer, including those who have not ordered.
    config:
      contract: {enforced: true}
      meta: {split_by: customer_id}
    columns:
      - name: customer_id
        description: "{{ doc('customer_id') }}"
        data_type: uuid
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests: [unique]
      - name: customer_name
        description: "{{ doc('customer_name') }}"
        data_type: varchar
      - name: order_count
        description: "{{ doc('order_count') }}"
        data_type: bigint
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: lifetime_spend
        description: Everything the customer has paid, with tax; 0 without orders.
        data_type: "decimal(18,2)"
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: first_ordered_at
        description: When the first order was placed; null without orders.
        data_type: timestamp
      - name: last_ordered_at
        description: When the latest order was placed; null without orders.
        data_type: timestamp

unit_tests:
  - name: customers_without_orders_have_zero_totals
    model: dim_customers
    given:
      - input: ref('stg_customers')
        rows:
          - {customer_id: 00000000-0000-0000-0000-00000000000a}
          - {customer_id: 00000000-0000-0000-0000-00000000000b}
      - input: ref('fct_orders')
        format: csv
        rows: |
          customer_id,ordered_at,order_total
          00000000-0000-0000-0000-00000000000a,2026-01-01 09:00:00,10.60
          00000000-0000-0000-0000-00000000000a,2026-02-01 09:00:00,4.24
    expect:
      format: csv
      rows: |
        customer_id,order_count,lifetime_spend,first_ordered_at,last_ordered_at
        00000000-0000-0000-0000-00000000000a,2,14.84,2026-01-01 09:00:00,2026-02-01 09:00:00
        00000000-0000-0000-0000-00000000000b,0,0.00,,
