models:
  - name: dim_products
    description: One row per product, with today's price and cost.
    config:
      contract: {enforced: true}
    columns:
      - name: product_id
        description: "{{ doc('product_id') }}"
        data_type: varchar
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests: [unique]
      - name: product_name
        description: "{{ doc('product_name') }}"
        data_type: varchar
      - name: product_type
        description: "{{ doc('product_type') }}"
        data_type: varchar
        data_tests:
          - accepted_values:
              arguments: {values: [jaffle, beverage]}
              config: {severity: warn}
      - name: product_description
        description: "{{ doc('product_description') }}"
        data_type: varchar
      - name: product_price
        description: "{{ doc('product_price') }}"
        data_type: "decimal(18,2)"
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: supply_cost
        description: "{{ doc('unit_supply_cost') }}"
        data_type: "decimal(18,2)"
        constraints: [{type: not_null, warn_unsupported: false}]
