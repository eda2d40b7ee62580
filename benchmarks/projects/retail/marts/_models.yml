models:
  - name: fct_sales
    columns:
      - name: ticket_id
        data_tests:
          - not_null
      - name: item_id
        data_tests:
          - not_null
          - relationships: {arguments: {to: ref('dim_items'), field: item_id}}
      - name: store_id
        data_tests:
          - relationships: {arguments: {to: ref('dim_stores'), field: store_id}}
  - name: fct_tickets
    columns:
      - name: ticket_id
        data_tests:
          - unique
          - not_null
      - name: customer_id
        data_tests:
          - relationships: {arguments: {to: ref('dim_customers'), field: customer_id}}
  - name: fct_customer_visits
    columns:
      - name: ticket_id
        data_tests:
          - unique
          - not_null
  - name: dim_customers
    columns:
      - name: customer_id
        data_tests:
          - unique
          - not_null
  - name: dim_items
    columns:
      - name: item_id
        data_tests:
          - unique
          - not_null
  - name: dim_stores
    columns:
      - name: store_id
        data_tests:
          - unique
          - not_null
  - name: daily_store_sales
    columns:
      - name: sold_on
        data_tests:
          - not_null
  - name: monthly_brand_sales
    columns:
      - name: category
        data_tests:
          - not_null
  - name: fct_large_refunds
    columns:
      - name: ticket_id
        data_tests:
          - unique
          - not_null
