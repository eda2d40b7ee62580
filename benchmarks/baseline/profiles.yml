baseline:
  target: prod
  outputs:
    prod:
      type: duckdb
      threads: 1  # More can corrupt a DuckLake.
      config_options: {extension_directory: extensions}
      database: lake
      attach:
        - {path: "ducklake:sqlite:catalog.sqlite", alias: lake}
