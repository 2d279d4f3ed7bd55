name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  archive:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The binary needs a C library no older than the one that it is built with.
    container:
      image: rust:1.95-bookworm
      # buildah mounts the image's files in a namespace of its own.
      options: --init --privileged
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag is the version
        run: |
          grep -xF "appVersion: \"${GITHUB_REF_NAME#v}\"" deploy/chart/Chart.yaml
      - run: deploy/release --check --image "ghcr.io/${GITHUB_REPOSITORY,,}"
      - run: apt-get update && apt-get install --yes --no-install-recommends buildah
      - run: deploy/image
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  publish:
    needs: [ci, archive]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Push one image for x86-64 and Arm
        run: |
          buildah manifest create loadline
          for archive in dist/*.oci.tar; do buildah manifest add loadline "oci-archive:$archive"; done
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          buildah manifest push --all loadline "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
      - name: Push the archive's chart, which names that image
        run: |
          tar -xzf dist/*-x86_64.tar.gz -C "$RUNNER_TEMP"
          helm package "$RUNNER_TEMP"/loadline-*/deploy/chart --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push dist/*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
