metrics:
  - name: revenue
    label: Revenue
    description: What orders were charged, before tax.
    type: simple
    type_params:
      measure: {name: revenue, fill_nulls_with: 0}

  - name: gross_profit
    label: Gross profit
    description: Revenue less today's cost of the supplies.
    type: simple
    type_params:
      measure: {name: gross_profit, fill_nulls_with: 0}

  - name: orders
    label: Orders
    description: Orders placed, including those without items.
    type: simple
    type_params:
      measure: {name: orders, fill_nulls_with: 0}

  - name: average_order_value
    label: Average order value
    description: Revenue per order.
    type: ratio
    type_params: {numerator: revenue, denominator: orders}

  - name: gross_margin
    label: Gross margin
    description: Gross profit as a share of revenue.
    type: ratio
    type_params: {numerator: gross_profit, denominator: revenue}

  - name: active_customers
    label: Active customers
    description: Customers who ordered in the period. Periods do not add up, as customers return.
    type: simple
    type_params:
      measure: {name: active_customers, fill_nulls_with: 0}

  - name: new_customers
    label: New customers
    description: Customers whose first order, at any store, was in the period.
    type: simple
    type_params:
      measure: {name: new_customers, fill_nulls_with: 0}
