name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  suite:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 65
    strategy:
      fail-fast: false
      matrix:
        # The runner's Docker is rootful, so e2e uses kind.
        targets: [lint test, e2e, chaos stack]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # the tests take the released commit from history
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/credhealer
            ~/go/pkg/mod
          key: ${{ matrix.targets }}-${{ hashFiles('e2e/tools.py', 'e2e/go/**', '*/requirements.txt') }}
      - name: Install programs, and allow user namespaces
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends buildah docker-registry prometheus prometheus-alertmanager
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.targets }}
