semantic_models:
  - name: orders
    description: One row per order, including orders without items.
    model: ref('fct_orders')
    defaults: {agg_time_dimension: order_date}
    entities:
      - {name: order_id, type: primary}
      - {name: customer, type: foreign, expr: customer_id}
      - {name: store, type: foreign, expr: store_id}
    dimensions:
      - name: order_date
        type: time
        type_params: {time_granularity: day}
      - name: is_first_order
        description: Whether it is the customer's first order.
        type: categorical
        expr: customer_order_number = 1
    measures:
      - {name: revenue, agg: sum, expr: subtotal}
      - {name: gross_profit, agg: sum}
      - {name: orders, agg: count, expr: order_id}
      - {name: active_customers, agg: count_distinct, expr: customer_id}
      - {name: new_customers, agg: sum_boolean, expr: customer_order_number = 1}

  - name: stores
    description: One row per store.
    model: ref('dim_stores')
    entities:
      - {name: store, type: primary, expr: store_id}
    dimensions:
      - {name: store_name, type: categorical}
