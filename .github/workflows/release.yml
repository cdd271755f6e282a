# On a tag such as v0.3.0, publishes the packages, the images and the chart under this repository's owner.
# Set the repository's variable REGISTRY to the host of your container registry. Unless that is GitHub's own,
# also set the secrets REGISTRY_USER and REGISTRY_TOKEN.
# This workflow has been linted, and has not yet run.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag and the settings
        run: |
          version=${GITHUB_REF_NAME#v}
          stop() { echo "::error::$1"; exit 1; }
          [[ $REGISTRY ]] || stop "Set the repository's variable REGISTRY."
          grep -qxF "__version__ = \"$version\"" hip_exporter/__init__.py || stop "The code is not at $version."
          for line in "version: $version" "appVersion: \"$version\""; do
            grep -qxF "$line" deploy/helm/hip-exporter/Chart.yaml || stop "The chart is not at $version."
          done
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - name: Build the packages
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y rpm
          PATH=$RUNNER_TEMP/bin:$PATH make dist
      - name: Run one of them
        run: |
          sudo dpkg -i dist/*_amd64.deb
          hip-exporter check --gpu cpu --probe-only
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/hip-exporter*

  images:
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {target: sampling, platforms: "linux/amd64,linux/arm64"}
          - {target: nvidia, platforms: "linux/amd64,linux/arm64"}
          - {target: nvidia-cublas, platforms: "linux/amd64,linux/arm64"}
          # AMD builds ROCm only for x86-64.
          - {target: rocm, platforms: linux/amd64}
    env:
      TARGET: ${{ matrix.target }}
      PLATFORMS: ${{ matrix.platforms }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_TOKEN || github.token }}
      - name: Build and push the image
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$TARGET
          docker buildx build --file deploy/container/Containerfile --target "$TARGET" --platform "$PLATFORMS" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$image" --push --metadata-file built.json .
          echo "$image@$(jq -r '."containerimage.digest"' built.json)" >"$TARGET.image"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.target }}
          path: "*.image"

  release:
    needs: [packages, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: "{packages,image-*}"
          path: dist
          merge-multiple: true
      - name: Package the chart, and take the checksums
        run: |
          chart=deploy/helm/hip-exporter
          sed -i "s|^  repository: \"\"|  repository: $REGISTRY/${GITHUB_REPOSITORY,,}|" $chart/values.yaml
          helm package $chart --destination dist
          cd dist
          cat ./*.image >images.txt
          rm ./*.image
          sha256sum hip-exporter* images.txt >SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / { ours = $2 == version; next } ours' CHANGELOG.md >notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md dist/*
