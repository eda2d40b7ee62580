models:
  - name: stg_supplies
    description: One row per supply and product.
    columns:
      - name: product_supply_id
        description: "{{ doc('product_supply_id') }}"
        data_tests: [unique, not_null]
      - name: supply_id
        description: "{{ doc('supply_id') }}"
      - name: product_id
        description: "{{ doc('product_id') }}"
      - name: supply_name
        description: "{{ doc('supply_name') }}"
      - name: supply_cost
        description: "{{ doc('one_supply_cost') }}"
      - name: is_perishable
        description: "{{ doc('is_perishable') }}"
