# Builds a wheel and an archive for each platform, and keeps them as the run's artifacts. It publishes nothing.
# It passes actionlint, and has not been run.
name: Release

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
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"

      # On Linux this builds in a container with glibc 2.28, so that the binary runs on older systems.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --out wheels

      - name: Install it and test it
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install wheels/*.whl pytest
          "$RUNNER_TEMP/venv/bin/pytest" python/tests

      - name: Pack the same binary as an archive
        run: |
          version=$("$RUNNER_TEMP/venv/bin/gitcrew" --version | cut -d ' ' -f 2)
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but Cargo.toml has the version $version." >&2
            exit 1
          fi
          name=gitcrew-$version-$TARGET
          mkdir "$name" dist
          cp "$RUNNER_TEMP/venv/bin/gitcrew" README.md CHANGELOG.md LICENSE "$name"
          tar -czf "dist/$name.tar.gz" "$name"
          cp wheels/*.whl dist
          cd dist
          shasum -a 256 -- *.tar.gz *.whl >"$name.sha256"

      - uses: actions/upload-artifact@v5
        with:
          name: gitcrew-${{ matrix.target }}
          path: dist
          if-no-files-found: error
