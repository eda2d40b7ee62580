sources:
  - name: wholesale
    database: datalake
    schema: landing_wholesale
    tables:
      - name: lineitem
        config: {meta: {landing: {mode: merge, key: [l_orderkey, l_linenumber]}}}
        columns:
          - {name: l_orderkey, data_type: bigint}
          - {name: l_partkey, data_type: bigint}
          - {name: l_suppkey, data_type: bigint}
          - {name: l_linenumber, data_type: bigint}
          - {name: l_quantity, data_type: "decimal(15,2)"}
          - {name: l_extendedprice, data_type: "decimal(15,2)"}
          - {name: l_discount, data_type: "decimal(15,2)"}
          - {name: l_tax, data_type: "decimal(15,2)"}
          - {name: l_returnflag, data_type: varchar}
          - {name: l_linestatus, data_type: varchar}
          - {name: l_shipdate, data_type: date}
          - {name: l_commitdate, data_type: date}
          - {name: l_receiptdate, data_type: date}
          - {name: l_shipinstruct, data_type: varchar}
          - {name: l_shipmode, data_type: varchar}
          - {name: l_comment, data_type: varchar}
      - name: orders
        config: {meta: {landing: {mode: merge, key: [o_orderkey]}}}
        columns:
          - {name: o_orderkey, data_type: bigint}
          - {name: o_custkey, data_type: bigint}
          - {name: o_orderstatus, data_type: varchar}
          - {name: o_totalprice, data_type: "decimal(15,2)"}
          - {name: o_orderdate, data_type: date}
          - {name: o_orderpriority, data_type: varchar}
          - {name: o_clerk, data_type: varchar}
          - {name: o_shippriority, data_type: bigint}
          - {name: o_comment, data_type: varchar}
      - name: customer
        config: {meta: {landing: {mode: merge, key: [c_custkey]}}}
        columns:
          - {name: c_custkey, data_type: bigint}
          - {name: c_name, data_type: varchar}
          - {name: c_address, data_type: varchar}
          - {name: c_nationkey, data_type: bigint}
          - {name: c_phone, data_type: varchar}
          - {name: c_acctbal, data_type: "decimal(15,2)"}
          - {name: c_mktsegment, data_type: varchar}
          - {name: c_comment, data_type: varchar}
      - name: part
        config: {meta: {landing: {mode: merge, key: [p_partkey]}}}
        columns:
          - {name: p_partkey, data_type: bigint}
          - {name: p_name, data_type: varchar}
          - {name: p_mfgr, data_type: varchar}
          - {name: p_brand, data_type: varchar}
          - {name: p_type, data_type: varchar}
          - {name: p_size, data_type: bigint}
          - {name: p_container, data_type: varchar}
          - {name: p_retailprice, data_type: "decimal(15,2)"}
          - {name: p_comment, data_type: varchar}
      - name: supplier
        config: {meta: {landing: {mode: merge, key: [s_suppkey]}}}
        columns:
          - {name: s_suppkey, data_type: bigint}
          - {name: s_name, data_type: varchar}
          - {name: s_nationkey, data_type: bigint}
      - name: nation
        config: {meta: {landing: {mode: merge, key: [n_nationkey]}}}
        columns:
          - {name: n_nationkey, data_type: bigint}
          - {name: n_name, data_type: varchar}
