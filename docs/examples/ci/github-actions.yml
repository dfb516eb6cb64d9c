# Keeps a tuning cache warm, and fails if a kernel has become wrong or slow.
# Copy it to .github/workflows/. As it stands, it runs in kerntune's own repository.
name: kernels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  warm-and-verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    env:
      KERNTUNE_DB: ${{ github.workspace }}/tuning/cache.db
    steps:
      - uses: actions/checkout@v4

      - name: Build kerntune
        run: |
          deploy/build
          echo "$PWD/build/bin" >> "$GITHUB_PATH"

      # An entry cannot be changed, so each run saves a new one and restores the latest.
      - uses: actions/cache/restore@v4
        with:
          path: tuning
          key: kerntune-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: kerntune-

      - name: Tune what is missing
        run: kerntune warm docs/examples/ci/manifest.json --time 2m

      - uses: actions/checkout@v4
        if: github.event_name == 'pull_request'
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base

      # They are in the cache already, unless this runner has another CPU.
      - name: Tune the base's kernels
        if: github.event_name == 'pull_request'
        run: kerntune warm base/docs/examples/ci/manifest.json --time 2m

      # Also after a failure, so that the next run goes on from here.
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: tuning
          key: kerntune-${{ github.run_id }}-${{ github.run_attempt }}

      # Shared runners are noisy. A machine of your own can have a tighter gate.
      - name: Check the winners
        run: kerntune verify docs/examples/ci/manifest.json --max-slowdown 2 --junit verify.xml

      # Both sides are timed in turns, so this gate can be tighter.
      - name: Compare with the base
        if: github.event_name == 'pull_request'
        run: >
          kerntune verify docs/examples/ci/manifest.json --against base/docs/examples/ci/manifest.json
          --max-slowdown 1.3 --junit against.xml

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: verify
          path: |
            verify.xml
            against.xml
