# shellcheck shell=bash
# Sourced, as root, before the ignored tests under tests/it/faults: installs what they need.
# The soak also needs GITCREW_RELEASE, the path of a release build.

faults_setup() {
    local package missing=()
    for package in curl faketime gnupg iproute2 jq mount openssh-client openssh-server util-linux; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update -qq || return
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" || return
    fi
    # sshd refuses to start without the empty folder that its service would have made.
    mkdir -p /run/sshd || return

    # Gitea runs as nobody, so it can't live under root's home.
    local prefix=/opt/gitcrew-gitea
    export GITCREW_GITEA=${GITCREW_GITEA:-$prefix/bin/gitea}
    if [[ ! -x $GITCREW_GITEA ]]; then
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge gitea
    fi
}

faults_setup
