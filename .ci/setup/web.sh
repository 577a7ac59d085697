# shellcheck shell=bash
# Sourced, as root: installs Chromium and its driver for the board's tests, and the page's linters.

web_setup() {
    local missing=()
    command -v chromium >/dev/null || missing+=(chromium)
    command -v npm >/dev/null || missing+=(nodejs npm)
    if ((${#missing[@]})); then
        apt-get -o DPkg::Lock::Timeout=300 update -qq || return
        DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq \
            --no-install-recommends "${missing[@]}" || return
    fi

    export GITCREW_WEB_TOOLS=$GITCREW_CI_TOOLS/web
    if ! cmp -s .ci/setup/web.sh "$GITCREW_WEB_TOOLS/installed"; then
        rm -rf "$GITCREW_WEB_TOOLS"
        npm install --prefix "$GITCREW_WEB_TOOLS" --silent --no-audit --no-fund --ignore-scripts \
            playwright-core@1.66.1 @biomejs/biome@2.6.12 typescript@7.1.2 || return
        cp .ci/setup/web.sh "$GITCREW_WEB_TOOLS/installed"
    fi
}

web_setup
