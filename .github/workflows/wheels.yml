# Builds, verifies and publishes the wheels. docs/remote-cache.md of wheelmatrix lists its settings.
# `wheelmatrix init` leaves out whatever is marked so: # pterun's own
name: wheels

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

# Releases take turns, so that each is planned against what the last one published.
concurrency:
  group: ${{ github.ref_type == 'tag' && 'release' || github.run_id }}

defaults:
  run:
    shell: bash

jobs:
  checks: # pterun's own
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 120
    steps:
      - run: apt-get update && apt-get install --yes git python3-venv
      - uses: actions/checkout@v7
        with:
          # The linter reads the history of the exported symbols.
          fetch-depth: 0
          persist-credentials: false
      - run: git config --global --add safe.directory '*'
      - run: .ci/run

  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - if: github.ref_type == 'tag'
        uses: actions/checkout@v7
        with:
          ref: gh-pages
          path: site
          persist-credentials: false
      - id: plan
        name: Share the wheels out among jobs
        env:
          BUILDS_PER_JOB: ${{ vars.BUILDS_PER_JOB || 8 }}
        run: |
          options=(--format=github --builds-per-job="$BUILDS_PER_JOB")
          # Elsewhere a published version's sources may have changed, so all of it is built.
          if [[ $GITHUB_REF_TYPE == tag ]]; then
            options+=(--existing=site)
          fi
          matrix=$(./bazelw run @pterun//matrix -- plan "${options[@]}")
          if [[ $matrix != *targets* ]]; then
            echo "::error::There is no wheel to build. Raise a version in wheels/*/package.yml."
            exit 1
          fi
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
      - run: ./bazelw test //wheels:matrix_wheel_verify # pterun's own
      - run: |
          ./bazelw build @pterun//matrix:wheel.dist
          cp -rL "$(./bazelw cquery --output=files @pterun//matrix:wheel.dist)" "$RUNNER_TEMP/tool"
      - uses: actions/upload-artifact@v7
        with:
          name: wheelmatrix
          path: ${{ runner.temp }}/tool/*.whl
          if-no-files-found: error

  # Only main may enter this environment, and a pull request cannot change that by editing this file.
  fill-cache:
    if: github.ref == 'refs/heads/main' && vars.REMOTE_CACHE_URL
    needs: plan
    environment: cache
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    name: fill-cache (${{ matrix.name }})
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - if: ${{ !matrix.worker }}
        env:
          PLATFORM: ${{ matrix.bazel_platform }}
          TARGETS: ${{ matrix.targets }}
          CACHE: ${{ vars.REMOTE_CACHE_URL }}
          AUTHORIZATION: ${{ secrets.REMOTE_CACHE_WRITE }}
        run: |
          read -ra targets <<<"$TARGETS"
          ./bazelw build "${targets[@]/#///wheels:}" --platforms="@pterun//platforms:$PLATFORM" \
            --config=remote-cache-write --remote_cache="$CACHE" --remote_header="Authorization=$AUTHORIZATION"

  build:
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    name: build (${{ matrix.name }})
    runs-on: ${{ matrix.worker == 'windows' && 'windows-2022' || matrix.worker && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build, and pass each wheel through the gate
        if: ${{ !matrix.worker }}
        env:
          PLATFORM: ${{ matrix.bazel_platform }}
          TARGETS: ${{ matrix.targets }}
          CACHE: ${{ vars.REMOTE_CACHE_URL }}
          AUTHORIZATION: ${{ secrets.REMOTE_CACHE_READ }}
        run: |
          options=(--platforms="@pterun//platforms:$PLATFORM")
          # A release reads no cache.
          if [[ $GITHUB_REF_TYPE != tag && $CACHE ]]; then
            options+=(--config=remote-cache --remote_cache="$CACHE")
            options+=(${AUTHORIZATION:+"--remote_header=Authorization=$AUTHORIZATION"})
          fi
          read -ra targets <<<"$TARGETS"
          labels=("${targets[@]/#///wheels:}")
          ./bazelw build "${labels[@]/%/.dist}" "${options[@]}"
          ./bazelw test "${labels[@]/%/_verify}" "${options[@]}"
          mkdir dist
          for target in "${targets[@]}"; do
            # py_wheel's folder is TARGET_dist, and that of a wheel built from a source TARGET.dist.
            cp "bazel-bin/wheels/$target"[._]dist/*.whl dist
          done
      - if: matrix.worker
        uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - if: matrix.worker
        uses: actions/download-artifact@v8
        with:
          name: wheelmatrix
          path: tool
      - name: Run each package's own build, and pass its wheel through the gate
        if: matrix.worker
        env:
          TARGETS: ${{ matrix.targets }}
        run: |
          python -m pip install "$(echo tool/*.whl)[import]"
          wheelmatrix build --keep_going --target "$TARGETS" --out dist
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.name }}
          path: dist/*.whl
          if-no-files-found: error

  test: # pterun's own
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
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v8
        with:
          pattern: wheels-${{ matrix.machine.platform }}-*
          merge-multiple: true
          path: dist
      - name: Run the suites
        env:
          EXPECTED_ISAS: ${{ matrix.machine.isas }}
          PYTHON: ${{ matrix.python }}
        run: |
          if [[ $GITHUB_REF_TYPE == tag ]] && ! compgen -G "dist/pterun-*-cp${PYTHON/./}-[mw]*"; then
            echo "This release has no new pterun for Python $PYTHON."
            exit
          fi
          python -m pip install numpy pytest
          python -m pip install --no-index --find-links dist pterun
          python -m pytest tests/suites/test_{answers,api,command_line,errors}.py

  # One build job's wheels at a time, since no runner's disk holds them all.
  publish:
    if: github.ref_type == 'tag'
    needs:
      - build
      - checks # pterun's own
      - plan
      - test # pterun's own
    environment: release
    strategy:
      max-parallel: 1
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    name: publish (${{ matrix.name }})
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v8
        with:
          name: wheels-${{ matrix.name }}
          path: dist
      - uses: actions/download-artifact@v8
        with:
          name: wheelmatrix
          path: tool
      - run: python -m pip install tool/*.whl
      - run: cp tool/*.whl dist # pterun's own
      - uses: actions/checkout@v7
        with:
          ref: gh-pages
          path: site
          # Any branch's workflow can give its own token write access, so that token must not do here.
          ssh-key: ${{ secrets.INDEX_DEPLOY_KEY }}
      - name: Upload the wheels, and then push the pages that link to them
        env:
          ASSETS: ${{ vars.ASSETS_REPOSITORY }}
          GH_TOKEN: ${{ secrets.ASSETS_TOKEN }}
          # A release holds 1000 files, so each job has its own.
          RELEASE: wheels-${{ github.ref_name }}-${{ matrix.name }}
        run: |
          : "${ASSETS:?Set the variable ASSETS_REPOSITORY}"
          wheelmatrix index dist site --packages wheels --skip-existing \
            --files-url "$GITHUB_SERVER_URL/$ASSETS/releases/download/$RELEASE" | tee outcome
          mapfile -t added < <(sed -n 's|^added |dist/|p' outcome)
          if ((${#added[@]})); then
            gh release view "$RELEASE" --repo "$ASSETS" >/dev/null ||
              gh release create "$RELEASE" --repo "$ASSETS" --latest=false --notes "$GITHUB_REPOSITORY@$GITHUB_SHA"
            gh release upload "$RELEASE" --repo "$ASSETS" --clobber "${added[@]}"
          fi
          cd site
          touch .nojekyll
          git add --all
          git diff --cached --quiet || git -c user.name=wheelmatrix -c user.email= commit -m "Publish $RELEASE"
          git push

  deploy:
    needs: publish
    permissions:
      contents: read
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          ref: gh-pages
          persist-credentials: false
      - uses: actions/upload-pages-artifact@v5
        with:
          path: .
      - id: deploy
        uses: actions/deploy-pages@v5
