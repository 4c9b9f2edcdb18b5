# Pushing a tag such as v0.1.0 drafts a release with the binaries and the Celery plugin.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  binary:
    strategy:
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04}
          - {architecture: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      BINARY: dist/penstock-${{ matrix.architecture }}-linux
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/build-release ${{ matrix.architecture }}
      - name: Check that the binary is the tagged version, and that it works
        run: |
          test "$("$BINARY" --version)" = "penstock ${GITHUB_REF_NAME#v}"
          "$BINARY" demo --json | jq --exit-status '.killed == 0 and .done == .tasks'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: ${{ env.BINARY }}

  plugin:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: pipx run build==1.2.2 --wheel --outdir dist python
      - uses: actions/upload-artifact@v4
        with:
          name: plugin
          path: dist/*.whl

  release:
    needs: [binary, plugin]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with: {merge-multiple: true}
      - run: sha256sum penstock* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes --verify-tag penstock* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
