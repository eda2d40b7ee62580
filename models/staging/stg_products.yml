models:
  - name: stg_products
    description: One row per product, at its latest price.
    columns:
      - name: product_id
        description: "{{ doc('product_id') }}"
        data_tests: [unique, not_null]
      - name: product_name
        description: "{{ doc('product_name') }}"
      - name: product_type
        description: "{{ doc('product_type') }}"
      - name: product_description
        description: "{{ doc('product_description') }}"
      - name: product_price
        description: "{{ doc('product_price') }}"
