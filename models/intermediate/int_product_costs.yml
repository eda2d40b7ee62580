models:
  - name: int_product_costs
    description: One row per product that has supplies, with their total cost.
    columns:
      - name: product_id
        description: "{{ doc('product_id') }}"
        data_tests: [unique]
      - name: supply_cost
        description: "{{ doc('unit_supply_cost') }}"
