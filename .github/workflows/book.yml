# Untried: this has not been run on GitHub. Pages must be set to deploy from Actions.
name: Book
on:
  push:
    branches: [main]
permissions:
  contents: read
  pages: write
  id-token: write
concurrency: pages
jobs:
  publish:
    runs-on: ubuntu-latest
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make html
      - uses: actions/upload-pages-artifact@v3
        with:
          path: build/html
      - id: deployment
        uses: actions/deploy-pages@v4
