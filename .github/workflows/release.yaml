# Needs the repository's variables REGISTRY (HOST/PATH) and REGISTRY_USER, and its secret REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      id-token: write  # cosign signs with this workflow's identity, and no key
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: sigstore/cosign-installer@v4.0.0
      - name: Check that the tag is the package's version
        run: |
          version=$(PYTHONPATH=operator python -c 'import credhealer; print(credhealer.__version__)')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The package is at $version. Tag it v$version, or change its version."
            exit 1
          fi
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          : "${REGISTRY:?Set the variable REGISTRY of this repository.}"
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Build and push
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends buildah
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          make release REGISTRY="$REGISTRY"
      - name: Sign the image, the chart and the checksums
        run: |
          xargs --max-args=1 cosign sign --yes <dist/pushed.txt
          cosign sign-blob --yes --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
