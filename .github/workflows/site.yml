# Builds the site after each deploy, failed ones too, and daily so that its health page is current.
# It reads prod with the secrets of the "ci" environment, which cannot write it.
# The site shows business figures, so this is skipped until you set the repository variable
# PUBLISH_SITE: "artifact" for a download that the repository's readers can fetch, or "pages" for
# GitHub Pages. Pages are public, even for a private repository, unless your plan can restrict them.
name: Site

on:
  workflow_run:
    workflows: [Deploy]
    types: [completed]
  schedule:
    - cron: "23 6 * * *"
  workflow_dispatch:

concurrency: site

permissions:
  contents: read

env:
  LAKE_CATALOG: postgres
  LAKE_STORAGE: ${{ vars.LAKE_STORAGE }}
  LAKE_ENCRYPTED: ${{ vars.LAKE_ENCRYPTED }}
  PGHOST: ${{ vars.PGHOST }}
  PGPORT: ${{ vars.PGPORT }}
  PGDATABASE: ${{ vars.PGDATABASE }}
  PGSSLMODE: ${{ vars.PGSSLMODE || 'require' }}
  AWS_REGION: ${{ vars.AWS_REGION }}
  AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}

jobs:
  build:
    if: >-
      (vars.PUBLISH_SITE == 'artifact' || vars.PUBLISH_SITE == 'pages')
      && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    environment: ci
    outputs:
      uploaded: ${{ steps.upload.outcome == 'success' }}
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
      - name: Build the site
        env:
          PGUSER: ${{ secrets.PGUSER }}
          PGPASSWORD: ${{ secrets.PGPASSWORD }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: lake docs --out site
      # A broken chart fails the job, but the rest of the site is written and is still published.
      - id: upload
        if: ${{ !cancelled() && hashFiles('site/index.html') != '' }}
        uses: actions/upload-pages-artifact@v3
        with:
          path: site
          retention-days: 7

  publish:
    needs: build
    if: ${{ !cancelled() && vars.PUBLISH_SITE == 'pages' && needs.build.outputs.uploaded == 'true' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
