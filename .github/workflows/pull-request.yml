# Builds and tests what a pull request changes in a sandbox, and shows how its data differs from prod.
# The secrets of the "ci" environment are a ci member's, who cannot write prod.
# It is skipped until the repository variable LAKE_STORAGE is set.
name: Pull request

on: pull_request

concurrency:
  group: pull-request-${{ github.event.number }}
  cancel-in-progress: true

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
  build:
    # A fork gets no secrets.
    if: vars.LAKE_STORAGE != '' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    environment: ci
    env:
      LAKE_CI_ID: ${{ github.event.number }}_${{ github.run_id }}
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
      - name: Install dbt packages
        run: dbt deps
      - name: Build and test what changed
        run: lake build --target ci
      # Everybody who can see the repository can read the summary, so it has no sample rows.
      - name: Compare with prod
        run: lake diff --target ci --format markdown --samples 0 >> "$GITHUB_STEP_SUMMARY"
      - name: Drop the sandbox
        if: always()
        run: lake sandbox drop --target ci
