exposures:
  - name: sales_report
    label: Sales report
    type: dashboard
    url: sales.html
    description: >-
      Revenue and margin over time and by store, product mix, new and returning customers, cohort
      retention and tweet sentiment. `lake docs` builds it from `reports/sales.yml`.
    owner: {name: Data team}
    depends_on:
      - ref('dim_products')
      - ref('dim_stores')
      - ref('fct_order_items')
      - ref('fct_orders')
      - ref('fct_store_days')
      - ref('fct_tweets')
