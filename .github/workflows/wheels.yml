# Cross-builds, verifies, tests and publishes the wheels. docs/remote-cache.md lists its settings.
name: wheels

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 120
    steps:
      - run: apt-get update && apt-get install --yes git python3-venv
      - uses: actions/checkout@v4
        with:
          # The linter reads the history of the exported symbols.
          fetch-depth: 0
          persist-credentials: false
      - run: git config --global --add safe.directory '*'
      - run: .ci/run

  # Only main may enter this environment, and a pull request cannot change that by editing this file.
  fill-cache:
    if: github.ref == 'refs/heads/main' && vars.REMOTE_CACHE_URL
    environment: cache
    strategy:
      fail-fast: false
      matrix:
        platform: [linux_x86_64, linux_aarch64, windows_x86_64]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - env:
          PLATFORM: ${{ matrix.platform }}
          CACHE: ${{ vars.REMOTE_CACHE_URL }}
          AUTHORIZATION: ${{ secrets.REMOTE_CACHE_WRITE }}
        run: |
          ./bazelw build //wheels:all --platforms="//platforms:$PLATFORM" --config=remote-cache-write \
            --remote_cache="$CACHE" --remote_header="Authorization=$AUTHORIZATION"

  build:
    strategy:
      fail-fast: false
      matrix:
        platform: [linux_x86_64, linux_aarch64, windows_x86_64]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build, and pass each wheel through the gate
        env:
          PLATFORM: ${{ matrix.platform }}
          CACHE: ${{ vars.REMOTE_CACHE_URL }}
          AUTHORIZATION: ${{ secrets.REMOTE_CACHE_READ }}
        run: |
          options=(--platforms="//platforms:$PLATFORM")
          # A release reads no cache.
          if [[ $GITHUB_REF_TYPE != tag && $CACHE ]]; then
            options+=(--config=remote-cache --remote_cache="$CACHE")
            options+=(${AUTHORIZATION:+"--remote_header=Authorization=$AUTHORIZATION"})
          fi
          ./bazelw build //wheels:all "${options[@]}"
          ./bazelw test //wheels:all "${options[@]}"
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.platform }}
          path: bazel-bin/wheels/dist/*.whl
          if-no-files-found: error

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.14"]
        machine:
          - {runner: ubuntu-24.04, platform: linux_x86_64, isas: "avx512_bf16,avx512_vnni,avx512,avx2"}
          - {runner: ubuntu-24.04-arm, platform: linux_aarch64, isas: "neon_bf16,neon_dot"}
          - {runner: windows-2025, platform: windows_x86_64, isas: "avx512_bf16,avx512_vnni,avx512,avx2"}
    runs-on: ${{ matrix.machine.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheels-${{ matrix.machine.platform }}
          path: dist
      - run: python -m pip install numpy pytest
      - run: python -m pip install --no-index --find-links dist pterun
      - run: python -m pytest tests/suites/test_{answers,api,command_line,errors}.py
        env:
          EXPECTED_ISAS: ${{ matrix.machine.isas }}

  publish:
    if: github.ref_type == 'tag'
    needs: [checks, test]
    environment: release
    runs-on: ubuntu-24.04
    concurrency: publish
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          pattern: wheels-*
          merge-multiple: true
          path: dist
      - run: python -m pip install dist/wheelmatrix-*.whl
      - uses: actions/checkout@v4
        with:
          ref: gh-pages
          path: site
          # Any branch's workflow can give its own token write access, so that token must not do here.
          ssh-key: ${{ secrets.INDEX_DEPLOY_KEY }}
      - run: wheelmatrix index dist site --packages wheels --skip-existing
      - name: Push the index
        working-directory: site
        run: |
          git add --all
          git diff --cached --quiet || git -c user.name=wheelmatrix -c user.email= commit -m "Publish $GITHUB_REF_NAME"
          git push
