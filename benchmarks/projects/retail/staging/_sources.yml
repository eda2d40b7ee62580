sources:
  - name: retail
    database: datalake
    schema: landing_retail
    tables:
      - name: store_sales
        config: {meta: {landing: {mode: merge, key: [ss_ticket_number, ss_item_sk]}}}
        columns:
          - {name: ss_sold_date_sk, data_type: bigint}
          - {name: ss_sold_time_sk, data_type: bigint}
          - {name: ss_item_sk, data_type: bigint}
          - {name: ss_customer_sk, data_type: bigint}
          - {name: ss_cdemo_sk, data_type: bigint}
          - {name: ss_hdemo_sk, data_type: bigint}
          - {name: ss_addr_sk, data_type: bigint}
          - {name: ss_store_sk, data_type: bigint}
          - {name: ss_promo_sk, data_type: bigint}
          - {name: ss_ticket_number, data_type: bigint}
          - {name: ss_quantity, data_type: bigint}
          - {name: ss_wholesale_cost, data_type: "decimal(9,2)"}
          - {name: ss_list_price, data_type: "decimal(9,2)"}
          - {name: ss_sales_price, data_type: "decimal(9,2)"}
          - {name: ss_ext_discount_amt, data_type: "decimal(9,2)"}
          - {name: ss_ext_sales_price, data_type: "decimal(9,2)"}
          - {name: ss_ext_wholesale_cost, data_type: "decimal(9,2)"}
          - {name: ss_ext_list_price, data_type: "decimal(9,2)"}
          - {name: ss_ext_tax, data_type: "decimal(9,2)"}
          - {name: ss_coupon_amt, data_type: "decimal(9,2)"}
          - {name: ss_net_paid, data_type: "decimal(9,2)"}
          - {name: ss_net_paid_inc_tax, data_type: "decimal(9,2)"}
          - {name: ss_net_profit, data_type: "decimal(9,2)"}
      - name: store_returns
        config: {meta: {landing: {mode: merge, key: [sr_ticket_number, sr_item_sk]}}}
        columns:
          - {name: sr_ticket_number, data_type: bigint}
          - {name: sr_item_sk, data_type: bigint}
          - {name: sr_return_quantity, data_type: bigint}
          - {name: sr_return_amt, data_type: "decimal(9,2)"}
      - name: customer
        config: {meta: {landing: {mode: merge, key: [c_customer_sk]}}}
        columns:
          - {name: c_customer_sk, data_type: bigint}
          - {name: c_current_addr_sk, data_type: bigint}
          - {name: c_first_name, data_type: varchar}
          - {name: c_last_name, data_type: varchar}
          - {name: c_email_address, data_type: varchar}
      - name: customer_address
        config: {meta: {landing: {mode: merge, key: [ca_address_sk]}}}
        columns:
          - {name: ca_address_sk, data_type: bigint}
          - {name: ca_city, data_type: varchar}
          - {name: ca_state, data_type: varchar}
      - name: item
        config: {meta: {landing: {mode: merge, key: [i_item_sk]}}}
        columns:
          - {name: i_item_sk, data_type: bigint}
          - {name: i_product_name, data_type: varchar}
          - {name: i_brand, data_type: varchar}
          - {name: i_category, data_type: varchar}
          - {name: i_current_price, data_type: "decimal(9,2)"}
      - name: store
        config: {meta: {landing: {mode: merge, key: [s_store_sk]}}}
        columns:
          - {name: s_store_sk, data_type: bigint}
          - {name: s_store_name, data_type: varchar}
          - {name: s_state, data_type: varchar}
      - name: date_dim
        config: {meta: {landing: {mode: merge, key: [d_date_sk]}}}
        columns:
          - {name: d_date_sk, data_type: bigint}
          - {name: d_date, data_type: date}
