# A patch release of Cluster API or Flux can change which kubeconfigs it accepts. This notices within a week.
name: Newest upstream releases

on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  versions:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      runs: ${{ steps.newest.outputs.runs }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - id: newest
        run: |
          make .venv/.ready
          runs=$(.venv/bin/python -m e2e.stack.newest)
          echo "runs=$runs" >> "$GITHUB_OUTPUT"

  stack:
    name: make stack ${{ matrix.args }}
    needs: versions
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        args: ${{ fromJSON(needs.versions.outputs.runs) }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # the controls are released commits
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install programs, and allow user namespaces
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends prometheus prometheus-alertmanager
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make stack ARGS="$ARGS"
        env:
          ARGS: ${{ matrix.args }}
