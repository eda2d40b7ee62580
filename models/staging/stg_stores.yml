models:
  - name: stg_stores
    description: One row per store, open or planned.
    columns:
      - name: store_id
        description: "{{ doc('store_id') }}"
        data_tests: [unique, not_null]
      - name: store_name
        description: "{{ doc('store_name') }}"
      - name: opened_at
        description: "{{ doc('opened_at') }}"
      - name: tax_rate
        description: "{{ doc('tax_rate') }}"
