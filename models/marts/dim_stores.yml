models:
  - name: dim_stores
    description: One row per store, including those with no orders yet.
    config:
      contract: {enforced: true}
    columns:
      - name: store_id
        description: "{{ doc('store_id') }}"
        data_type: uuid
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests: [unique]
      - name: store_name
        description: "{{ doc('store_name') }}"
        data_type: varchar
      - name: opened_at
        description: "{{ doc('opened_at') }}"
        data_type: timestamp
      - name: tax_rate
        description: "{{ doc('tax_rate') }}"
        data_type: "decimal(9,6)"
      - name: order_count
        description: "{{ doc('order_count') }}"
        data_type: bigint
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: revenue
        description: "{{ doc('revenue') }}"
        data_type: "decimal(18,2)"
        constraints: [{type: not_null, warn_unsupported: false}]
