name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch: # from a branch, builds and checks but releases nothing
    inputs:
      publish:
        description: Publish to PyPI. Start the workflow from the release's tag.
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - if: inputs.publish && github.ref_type != 'tag'
        run: |
          echo "::error::Only a tag can be published"
          exit 1
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Build and check the sdist and the wheels
        run: scripts/release ${TAG:+"$TAG"}
        env:
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
          CMAKE_BUILD_PARALLEL_LEVEL: 4 # Ninja would start more compilers than there are cores
      - name: Leave the sdist to the other runner
        if: runner.arch != 'X64'
        run: rm -f dist/release/*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: archives-${{ runner.arch }}
          path: dist/release/
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: archives
          merge-multiple: true
      - name: Attach them to the tag's release, which is a draft if it is new
        run: |
          gh release view "$TAG" >/dev/null 2>&1 ||
            gh release create "$TAG" --draft --verify-tag --generate-notes
          gh release upload "$TAG" archives/* --clobber

  # Trusted publishing: PyPI knows this workflow and the environment, so there is no token to keep.
  publish:
    if: inputs.publish
    needs: release
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
