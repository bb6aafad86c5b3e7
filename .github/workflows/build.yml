name: build

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64, system: unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, arch: aarch64, system: unknown-linux-musl }
          - { runner: macos-15, arch: x86_64, system: apple-darwin }
          - { runner: macos-15, arch: aarch64, system: apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.arch }}-${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      # With both musl targets, every binary and wheel carries both guests.
      - run: |
          rustup update stable
          rustup target add "$TARGET" x86_64-unknown-linux-musl aarch64-unknown-linux-musl
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools

      - name: Binary
        run: |
          cargo build --locked --release --package staybox-cli --target "$TARGET"
          mkdir dist
          cp "target/$TARGET/release/staybox" .
          tar -czf "dist/staybox-$TARGET.tar.gz" staybox README.md LICENSE-APACHE LICENSE-MIT

      # Zig links against an old glibc, so that one wheel serves every current distribution.
      - name: Wheel for Linux
        if: runner.os == 'Linux'
        working-directory: python
        run: pipx run --spec 'maturin[zig]' maturin build --release --zig --compatibility manylinux2014 --out ../dist
      - name: Wheel for macOS
        if: runner.os == 'macOS'
        working-directory: python
        run: pipx run maturin build --release --target "$TARGET" --out ../dist

      - name: Try both
        if: runner.os == 'Linux'
        env:
          STAYBOX_IMAGE: busybox
        run: |
          scripts/smoke ./staybox
          python3 -m venv installed && installed/bin/pip install dist/*.whl
          scripts/smoke installed/bin/staybox

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.TARGET }}
          path: dist
