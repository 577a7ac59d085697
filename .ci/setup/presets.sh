# shellcheck shell=bash
# Sourced, as root, before the ignored tests of coding agents: installs the real ones.

presets_setup() {
    local prefix=$GITCREW_CI_TOOLS/presets
    local packages=(
        @anthropic-ai/claude-code@2.1.358
        @google/gemini-cli@0.72.0
        @openai/codex@0.177.3
        opencode-ai@1.19.5
    )
    local package missing=()
    for package in bwrap:bubblewrap ip:iproute2; do
        command -v "${package%:*}" >/dev/null || missing+=("${package#*:}")
    done
    if ((${#missing[@]})); then
        apt-get -o DPkg::Lock::Timeout=300 update -qq || return
        DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq "${missing[@]}" || return
    fi

    # The tests put this first on the worker's PATH.
    export GITCREW_PRESETS_BIN=$prefix/bin
    [[ -f $prefix/installed && $(<"$prefix/installed") == "${packages[*]}" ]] && return
    rm -rf "$prefix"
    # Debian's node is too old for them.
    if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null; then
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge nodejs=22 || return
    fi
    PATH=$prefix/bin:$PATH npm install --global --prefix "$prefix" --no-audit --no-fund \
        --loglevel error "${packages[@]}" || return
    echo "${packages[*]}" >"$prefix/installed"
}

presets_setup
