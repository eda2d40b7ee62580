sources:
  - name: jaffle_store
    description: Exports from the jaffle shop's point of sale, landed by `lake load`.
    database: datalake
    schema: landing_jaffle
    config:
      loaded_at_field: _loaded_at
      freshness:
        warn_after: {count: 36, period: hour}
        error_after: {count: 7, period: day}
    tables:
      - name: raw_customers
        description: One row per customer.
        config:
          meta:
            landing: {mode: merge, key: [id]}
        columns:
          - {name: id, data_type: uuid, description: The customer's id.}
          - {name: name, data_type: varchar, description: Full name; not unique.}

      - name: raw_orders
        description: One row per order. Amounts are in cents.
        config:
          meta:
            landing: {mode: merge, key: [id]}
        columns:
          - {name: id, data_type: uuid, description: The order's id.}
          - {name: customer, data_type: uuid, description: The customer's id.}
          - {name: ordered_at, data_type: timestamp, description: When the order was placed.}
          - {name: store_id, data_type: uuid, description: The store's id.}
          - {name: subtotal, data_type: bigint, description: Cents charged before tax.}
          - {name: tax_paid, data_type: bigint, description: Cents of tax charged.}
          - {name: order_total, data_type: bigint, description: Cents charged with tax.}

      - name: raw_items
        description: One row per unit sold.
        config:
          meta:
            landing: {mode: merge, key: [id]}
        columns:
          - {name: id, data_type: uuid, description: The item's id.}
          - {name: order_id, data_type: uuid, description: The order's id.}
          - {name: sku, data_type: varchar, description: The product's code.}

      - name: raw_products
        description: One row per product. A product stays when it leaves the menu.
        config:
          freshness: &rarely_changes
            warn_after: {count: 365, period: day}
            error_after: null
          meta:
            landing: {mode: merge, key: [sku]}
        columns:
          - {name: sku, data_type: varchar, description: The product's code.}
          - {name: name, data_type: varchar, description: The name on the menu.}
          - {name: type, data_type: varchar, description: jaffle or beverage.}
          - {name: price, data_type: bigint, description: List price in cents.}
          - {name: description, data_type: varchar, description: The text on the menu.}

      - name: raw_stores
        description: One row per store, open or planned.
        config:
          freshness: *rarely_changes
          meta:
            landing: {mode: merge, key: [id]}
        columns:
          - {name: id, data_type: uuid, description: The store's id.}
          - {name: name, data_type: varchar, description: The store's city.}
          - {name: opened_at, data_type: timestamp, description: When the store opens.}
          - {name: tax_rate, data_type: "decimal(9,6)", description: Sales tax as a fraction.}

      - name: raw_supplies
        description: One row per supply and product. Each delivery is the whole list.
        config:
          freshness: *rarely_changes
          meta:
            landing: {mode: replace, key: [id, sku]}
        columns:
          - {name: id, data_type: varchar, description: The supply's code.}
          - {name: name, data_type: varchar, description: What the supply is.}
          - {name: cost, data_type: bigint, description: Cents per unit of product.}
          - {name: perishable, data_type: boolean, description: Whether it spoils.}
          - {name: sku, data_type: varchar, description: The product that uses it.}

      - name: raw_tweets
        description: One row per tweet by a customer about the shop.
        config:
          meta:
            landing: {mode: merge, key: [id]}
        columns:
          - {name: id, data_type: uuid, description: The tweet's id.}
          - {name: user_id, data_type: uuid, description: The customer's id.}
          - {name: tweeted_at, data_type: timestamp, description: When it was posted.}
          - {name: content, data_type: varchar, description: The tweet's text.}
