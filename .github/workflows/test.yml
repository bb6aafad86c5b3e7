name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # The Podman and Kubernetes rigs need cgroup v1, which hosted runners lack. `.ci/run` runs them.
  linux:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The compatibility tests build the last release.
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup update stable
      - run: sudo --preserve-env env "PATH=$PATH" scripts/test lint unit docker embedded python package

  # These runners cannot run an engine.
  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup target add aarch64-unknown-linux-musl
      - run: cargo test --locked --lib -p staybox -p staybox-cli -p staybox-protocol
