# shellcheck shell=bash
# Sourced, as root, before the ignored MCP tests: installs the real filesystem server, and both
# generations of the protocol's own SDK.

mcp_setup() {
    local missing=()
    command -v bwrap >/dev/null || missing+=(bubblewrap)
    command -v npm >/dev/null || missing+=(nodejs npm)
    if ((${#missing[@]})); then
        apt-get -o DPkg::Lock::Timeout=300 update -qq || return
        DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq \
            --no-install-recommends "${missing[@]}" || return
    fi

    export GITCREW_MCP_SERVERS=$GITCREW_CI_TOOLS/mcp
    if ! cmp -s .ci/setup/mcp.sh "$GITCREW_MCP_SERVERS/installed"; then
        rm -rf "$GITCREW_MCP_SERVERS"
        npm install --prefix "$GITCREW_MCP_SERVERS" --silent --no-audit --no-fund --ignore-scripts \
            @modelcontextprotocol/{server-filesystem@2026.8.31,sdk@1.32.3,server@2.6.0,node@2.1.2} || return
        cp .ci/setup/mcp.sh "$GITCREW_MCP_SERVERS/installed"
    fi
}

mcp_setup
