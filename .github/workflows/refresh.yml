# Looks for new torch releases, CUDA lines and Pythons, and proposes the tables in a pull request.
# It needs the setting "Allow GitHub Actions to create and approve pull requests".
name: refresh

on:
  schedule:
    - cron: "17 5 * * 4"
  workflow_dispatch:

permissions: {}

concurrency: refresh

defaults:
  run:
    shell: bash

jobs:
  # What reads the indexes has no token that can write.
  survey:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    outputs:
      changed: ${{ steps.tables.outputs.changed }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: tables
        run: |
          mkdir "$RUNNER_TEMP/proposal"
          ./bazelw run //matrix -- refresh | sed "s|$PWD/||" >"$RUNNER_TEMP/report"
          # Indented, so that Markdown shows an index's text as text. The decisions come last.
          tail -n 300 "$RUNNER_TEMP/report" | cut -c -400 | sed 's/^/    /' |
            tee -a "$GITHUB_STEP_SUMMARY" >"$RUNNER_TEMP/proposal/body.md"
          cp matrix/wheelmatrix/data/torch_* "$RUNNER_TEMP/proposal"
          git diff --quiet || echo changed=true >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal

  propose:
    needs: survey
    if: needs.survey.outputs.changed
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal
      - env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: refresh-torch-tables
          TITLE: Refresh the tables of what torch shipped
        run: |
          # A pull request that a person has added to is theirs to finish.
          open=$(gh pr list --head "$BRANCH" --json number,isCrossRepository --jq '.[] | select(.isCrossRepository | not) | .number')
          if [ -n "$open" ] && [ "$(gh pr view "$open" --json commits --jq '.commits | length')" -gt 1 ]; then
            gh pr comment "$open" --body-file "$RUNNER_TEMP/proposal/body.md"
            exit
          fi
          cp "$RUNNER_TEMP"/proposal/torch_* matrix/wheelmatrix/data/
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --all --message "$TITLE"
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -n "$open" ]; then
            gh pr edit "$open" --body-file "$RUNNER_TEMP/proposal/body.md"
          else
            gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" --title "$TITLE" --body-file "$RUNNER_TEMP/proposal/body.md"
          fi
