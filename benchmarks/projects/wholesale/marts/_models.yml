models:
  - name: fct_order_lines
    columns:
      - name: order_line_id
        data_tests:
          - unique
          - not_null
      - name: order_id
        data_tests:
          - relationships: {arguments: {to: ref('fct_orders'), field: order_id}}
      - name: product_id
        data_tests:
          - relationships: {arguments: {to: ref('dim_products'), field: product_id}}
  - name: fct_orders
    columns:
      - name: order_id
        data_tests:
          - unique
          - not_null
      - name: customer_id
        data_tests:
          - not_null
          - relationships: {arguments: {to: ref('dim_customers'), field: customer_id}}
      - name: status
        data_tests:
          - accepted_values: {arguments: {values: [F, O, P]}}
  - name: fct_customer_orders
    columns:
      - name: order_id
        data_tests:
          - unique
          - not_null
  - name: dim_customers
    columns:
      - name: customer_id
        data_tests:
          - unique
          - not_null
  - name: dim_products
    columns:
      - name: product_id
        data_tests:
          - unique
          - not_null
  - name: dim_suppliers
    columns:
      - name: supplier_id
        data_tests:
          - unique
          - not_null
  - name: daily_sales
    columns:
      - name: ordered_on
        data_tests:
          - not_null
  - name: monthly_brand_sales
    columns:
      - name: brand
        data_tests:
          - not_null
  - name: late_urgent_orders
    columns:
      - name: order_id
        data_tests:
          - unique
          - not_null
