# Builds and tests prod from main. Readers see all of it, or none of it.
# The secrets of the "production" environment are a deployer's. Limit that environment to main.
# It is skipped until the repository variable LAKE_STORAGE is set.
name: Deploy

on:
  push:
    branches: [main]
  workflow_dispatch:

concurrency: deploy

permissions:
  contents: read

env:
  LAKE_CATALOG: postgres
  LAKE_STORAGE: ${{ vars.LAKE_STORAGE }}
  LAKE_ENCRYPTED: ${{ vars.LAKE_ENCRYPTED }}
  LAKE_USER: ${{ github.actor }}
  PGHOST: ${{ vars.PGHOST }}
  PGPORT: ${{ vars.PGPORT }}
  PGDATABASE: ${{ vars.PGDATABASE }}
  PGSSLMODE: ${{ vars.PGSSLMODE || 'require' }}
  AWS_REGION: ${{ vars.AWS_REGION }}
  AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}

jobs:
  deploy:
    if: vars.LAKE_STORAGE != '' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    environment: production
    env:
      PGUSER: ${{ secrets.PGUSER }}
      PGPASSWORD: ${{ secrets.PGPASSWORD }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      LAKE_NOTIFY: ${{ secrets.LAKE_NOTIFY }}
      LAKE_MIRROR: ${{ secrets.LAKE_MIRROR }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        env:
          DATALAKE_PACKAGE: ${{ vars.DATALAKE_PACKAGE }}
        run: |
          test -d scripts/lake || : "${DATALAKE_PACKAGE:?Set this repository variable to the git URL or wheel of datalake.}"
          touch constraints.txt
          pip install --constraint constraints.txt "${DATALAKE_PACKAGE:-.}"
      - name: Install dbt packages
        run: dbt deps
      - name: Build and test prod
        run: lake build --target prod
