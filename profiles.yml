# No path or password belongs here: the plugin reads them from the environment and .env.
# It attaches prod read-only for every target but prod, names each sandbox's schema
# (dev_<user>, ci_<id>), and keeps to one thread, since more can corrupt a DuckLake.
datalake:
  target: dev
  outputs:
    prod: &prod
      type: duckdb
      threads: 1
      plugins:
        - module: lake.dbt.plugin
      database: datalake
      schema: main
      attach:
        - {path: "ducklake:datalake", alias: datalake}
    dev: &sandbox
      <<: *prod
      database: sandbox
      schema: dev
      attach:
        - {path: "ducklake:datalake", alias: datalake}
        - {path: "ducklake:sandbox", alias: sandbox}
    ci:
      <<: *sandbox
      schema: ci
