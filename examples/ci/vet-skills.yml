name: Vet skills, plugins and MCP servers

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  security-events: write # to upload the SARIF file
  actions: read # for that upload, in a private repository

jobs:
  vet:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: OWNER/bellglass@COMMIT
        with:
          sources: .
          waivers: .github/bellglass-waivers.toml
