models:
  - name: fct_store_days
    description: One row per store and day with orders.
    config:
      contract: {enforced: true}
      meta: {split_by: order_date}
    columns:
      - name: store_day_id
        description: >-
          `store_id` and `order_date` together.
        data_type: varchar
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests: [unique]
      - name: store_id
        description: "{{ doc('store_id') }}"
        data_type: uuid
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests:
          - relationships:
              arguments: {to: ref('dim_stores'), field: store_id}
      - name: order_date
        description: "{{ doc('order_date') }}"
        data_type: date
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: order_count
        description: "{{ doc('order_count') }}"
        data_type: bigint
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: new_customer_count
        description: Customers whose first order ever was at this store on this day.
        data_type: bigint
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: item_count
        description: "{{ doc('item_count') }}"
        data_type: bigint
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: revenue
        description: "{{ doc('revenue') }}"
        data_type: "decimal(18,2)"
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: tax_paid
        description: "{{ doc('tax_paid') }}"
        data_type: "decimal(18,2)"
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: gross_profit
        description: "{{ doc('gross_profit') }}"
        data_type: "decimal(18,2)"
        constraints: [{type: not_null, warn_unsupported: false}]
