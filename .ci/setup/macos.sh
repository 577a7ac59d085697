# shellcheck shell=bash
# Sourced by .ci/run: installs what compiles for macOS on Linux. A standard library works only with the
# compiler that built it, so both come from conda-forge. Zig compiles the C parts, and brings macOS's headers.

macos_setup() {
    export GITCREW_MACOS_TOOLS=$GITCREW_CI_TOOLS/macos
    cmp -s .ci/setup/macos.sh "$GITCREW_MACOS_TOOLS/installed" && return
    rm -rf "$GITCREW_MACOS_TOOLS"
    micromamba create --yes --quiet --prefix "$GITCREW_MACOS_TOOLS" --channel conda-forge \
        rust=1.96.0 rust-std-aarch64-apple-darwin=1.96.0 || return
    python3 -m venv --without-pip "$GITCREW_MACOS_TOOLS/venv" || return
    "$VENV/bin/pip" --python "$GITCREW_MACOS_TOOLS/venv/bin/python" install --quiet --disable-pip-version-check \
        --no-compile --only-binary :all: ziglang==0.17.1 cargo-zigbuild==0.24.1 || return
    cp .ci/setup/macos.sh "$GITCREW_MACOS_TOOLS/installed"
}

macos_setup
