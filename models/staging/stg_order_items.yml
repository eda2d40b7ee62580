models:
  - name: stg_order_items
    description: One row per unit sold.
    columns:
      - name: order_item_id
        description: "{{ doc('order_item_id') }}"
        data_tests: [unique, not_null]
      - name: order_id
        description: "{{ doc('order_id') }}"
        data_tests: [not_null]
      - name: product_id
        description: "{{ doc('product_id') }}"
        data_tests: [not_null]
