name: Latest JAX

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  latest:
    uses: ./.github/workflows/test.yml
    with:
      newest-jax: jax
