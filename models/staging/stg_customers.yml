models:
  - name: stg_customers
    description: One row per customer.
    columns:
      - name: customer_id
        description: "{{ doc('customer_id') }}"
        data_tests: [unique, not_null]
      - name: customer_name
        description: "{{ doc('customer_name') }}"
