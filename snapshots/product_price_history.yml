snapshots:
  - name: product_price_history
    description: One row per product and price that a build has seen.
    relation: ref('stg_products')
    config:
      unique_key: product_id
      strategy: check
      check_cols: [product_price]
      hard_deletes: invalidate
    columns:
      - name: product_id
        description: "{{ doc('product_id') }}"
      - name: product_name
        description: The product's name when this price was first seen.
      - name: product_type
        description: "{{ doc('product_type') }}"
      - name: product_description
        description: The product's description when this price was first seen.
      - name: product_price
        description: The list price during this period.
      - name: dbt_scd_id
        description: This row's id.
        data_tests: [unique]
      - name: dbt_updated_at
        description: When this row was written, in UTC.
      - name: dbt_valid_from
        description: When a build first saw this price, in UTC.
      - name: dbt_valid_to
        description: When a build saw it replaced, in UTC; null for today's price.
