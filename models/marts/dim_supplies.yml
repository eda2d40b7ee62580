models:
  - name: dim_supplies
    description: One row per supply and product. Sum by product before joining to items.
    config:
      contract: {enforced: true}
    columns:
      - name: product_supply_id
        description: "{{ doc('product_supply_id') }}"
        data_type: varchar
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests: [unique]
      - name: supply_id
        description: "{{ doc('supply_id') }}"
        data_type: varchar
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: product_id
        description: "{{ doc('product_id') }}"
        data_type: varchar
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests:
          - relationships:
              arguments: {to: ref('dim_products'), field: product_id}
              config: {severity: warn}
      - name: supply_name
        description: "{{ doc('supply_name') }}"
        data_type: varchar
      - name: supply_cost
        description: "{{ doc('one_supply_cost') }}"
        data_type: "decimal(18,2)"
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: is_perishable
        description: "{{ doc('is_perishable') }}"
        data_type: boolean
