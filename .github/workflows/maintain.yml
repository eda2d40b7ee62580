# Compacts prod, expires history older than 30 days, and drops CI sandboxes that were left behind.
# It is skipped until the repository variable LAKE_STORAGE is set.
name: Maintain

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

concurrency: maintain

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
  prod:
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
      - name: Compact and expire
        run: lake maintain --keep-days 30
      - name: Check that every file is present
        run: lake check --quick
      # This also catches a source that has stopped arriving, which no other job would.
      - name: Report what is wrong
        if: always()
        run: lake status --notify

  sandboxes:
    if: vars.LAKE_STORAGE != ''
    runs-on: ubuntu-latest
    environment: ci
    env:
      PGUSER: ${{ secrets.PGUSER }}
      PGPASSWORD: ${{ secrets.PGPASSWORD }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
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
      - name: Drop stale CI sandboxes
        run: lake sandbox drop --stale 3
