name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # The Podman and Kubernetes rigs need cgroup v1, and the newer Docker's needs Debian. `.ci/run` runs them.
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

  # As a contributor runs it: a plain user, with the machine's own engine, and musl guests.
  plain-user:
    strategy:
      fail-fast: false
      matrix:
        engine: [docker, podman-rootless]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: rustup update stable && rustup target add x86_64-unknown-linux-musl aarch64-unknown-linux-musl
      # Ubuntu's AppArmor keeps a plain user from building the images in a user namespace.
      - run: |
          sudo apt-get update && sudo apt-get install --yes faketime
          sudo env "STAYBOX_TEST_CACHE=$HOME/.cache/staybox-test" scripts/rigs/images
          sudo chown -R "$USER" ~/.cache/staybox-test
      - if: matrix.engine == 'podman-rootless'
        run: |
          systemctl --user start podman.socket
          echo "DOCKER_HOST=unix:///run/user/$(id -u)/podman/podman.sock" >>"$GITHUB_ENV"
      # Some tests need root, and `CI` would make leaving them out a failure.
      - run: env --unset CI scripts/test unit ${{ matrix.engine }}

  # Only the Intel runners can start a virtual machine, and so an engine.
  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup target add x86_64-unknown-linux-musl aarch64-unknown-linux-musl
      - run: cargo test --locked --lib -p staybox -p staybox-cli -p staybox-protocol
      - name: Colima
        if: matrix.runner == 'macos-15-intel'
        env:
          STAYBOX_IMAGE: busybox
        run: |
          brew install colima docker
          colima start
          cargo build --locked --package staybox-cli
          target/debug/staybox doctor --try
          scripts/smoke target/debug/staybox
