# Each chart's query is in reports/sales/. List a new mart in models/_exposures.yml too.
title: Sales
description: Revenue is before tax. The first and last months may be incomplete.
charts:
  - query: totals
    title: Totals
    type: figures
    format: {revenue: money, gross_profit: money, gross_margin: percent, average_order_value: money}

  - query: revenue_by_month
    title: Revenue and gross profit
    description: Gross profit is revenue less today's cost of the supplies.
    type: line
    format: money

  - query: revenue_by_store
    title: Revenue by store
    description: A store appears with its first order.
    type: stacked
    series: store_name
    format: money

  - query: margin_by_month
    title: Gross margin
    description: Gross profit as a share of revenue.
    type: line
    format: percent

  - query: margin_by_store
    title: Gross margin by store
    description: Over all time.
    type: ranking
    format: percent

  - query: product_mix
    title: Product mix
    description: Units sold of the best sellers, up to 25.
    type: ranking

  - query: new_and_returning
    title: New and returning customers
    description: Customers who ordered in the month; new ones ordered for the first time.
    type: stacked

  - query: cohort_retention
    title: Cohort retention
    description: >-
      Of the customers whose first order was in a month, the share who ordered again 1 to 12 months
      later. The latest 18 cohorts.
    type: heatmap
    series: months_later
    format: percent
    wide: true

  - query: tweet_sentiment
    title: Tweet sentiment
    description: Tweets by month, scored with a list of words.
    type: stacked
    wide: true
