models:
  - name: stg_orders
    description: One row per order, with amounts in currency units.
    columns:
      - name: order_id
        description: "{{ doc('order_id') }}"
        data_tests: [unique, not_null]
      - name: customer_id
        description: "{{ doc('customer_id') }}"
        data_tests: [not_null]
      - name: store_id
        description: "{{ doc('store_id') }}"
        data_tests: [not_null]
      - name: ordered_at
        description: "{{ doc('ordered_at') }}"
        data_tests: [not_null]
      - name: subtotal
        description: "{{ doc('subtotal') }}"
      - name: tax_paid
        description: "{{ doc('tax_paid') }}"
      - name: order_total
        description: "{{ doc('order_total') }}"
