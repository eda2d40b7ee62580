sources:
  - name: landing
    tables:
      - name: raw_customers
      - name: raw_orders
      - name: raw_items
      - name: raw_products
      - name: raw_stores
      - name: raw_supplies
      - name: raw_tweets

models:
  - name: stg_customers
    columns: [{name: customer_id, data_tests: [unique, not_null]}]
  - name: stg_orders
    columns: [{name: order_id, data_tests: [unique, not_null]}]
  - name: stg_order_items
    columns: [{name: order_item_id, data_tests: [unique, not_null]}]
  - name: stg_products
    columns: [{name: product_id, data_tests: [unique, not_null]}]
  - name: stg_stores
    columns: [{name: store_id, data_tests: [unique, not_null]}]
  - name: stg_tweets
    columns: [{name: tweet_id, data_tests: [unique, not_null]}]
  - name: dim_products
    columns: [{name: product_id, data_tests: [unique, not_null]}]
  - name: dim_customers
    columns: [{name: customer_id, data_tests: [unique, not_null]}]
  - name: fct_orders
    columns:
      - {name: order_id, data_tests: [unique, not_null]}
      - name: customer_id
        data_tests:
          - relationships: {arguments: {to: ref('dim_customers'), field: customer_id}}
  - name: fct_order_items
    columns:
      - {name: order_item_id, data_tests: [unique, not_null]}
      - name: order_id
        data_tests:
          - relationships: {arguments: {to: ref('fct_orders'), field: order_id}}
      - name: product_id
        data_tests:
          - relationships: {arguments: {to: ref('dim_products'), field: product_id}}
