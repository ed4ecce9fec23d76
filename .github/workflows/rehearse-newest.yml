name: Rehearse on the newest releases

on:
  schedule:
    - cron: "41 5 * * 2"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  rehearse:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        framework: [trl, verl]
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6

      - name: Allow the sandbox's namespaces, and make room for vLLM
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet

      - run: uv run python -m tools.upkeep ${{ matrix.framework }}
