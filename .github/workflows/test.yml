name: Test

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:
    inputs:
      newest-jax:
        description: The requirement that stands for the newest JAX, if not the pinned one
        type: string
        default: ""

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    container: debian:12 # whose packages `scripts/test full` names
    timeout-minutes: 90
    steps:
      - name: Install Python, a compiler and git
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends \
            bzip2 ca-certificates curl g++ git procps python3-dev python3-pip python3-venv
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/jax_rocm_ext/ccache
          key: ccache-${{ hashFiles('csrc/**', 'cmake/**') }}
          restore-keys: ccache-
      - run: |
          git config --global --add safe.directory "$PWD"
          .ci/run
        env:
          JRX_TEST_NEWEST_JAX: ${{ inputs.newest-jax }}
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # PyTorch without CUDA
