# shellcheck shell=bash
# Installs the linters and a real model server under $GITCREW_CI_TOOLS. Sourced by .ci/run.

mkdir -p "$GITCREW_CI_TOOLS"

if ! command -v shellcheck >/dev/null; then
    apt-get -o DPkg::Lock::Timeout=300 update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq shellcheck
fi

# Each step leaves its mark last, so one that was interrupted is done again.
VENV=$GITCREW_CI_TOOLS/venv
if ! cmp -s .ci/requirements.txt "$VENV/installed.txt"; then
    python3 -m venv --clear "$VENV"
    "$VENV/bin/pip" install --quiet --disable-pip-version-check -r .ci/requirements.txt
    cp .ci/requirements.txt "$VENV/installed.txt"
fi

llama=$GITCREW_CI_TOOLS/llama
if [[ ! -f $llama/installed ]]; then
    rm -rf "$llama"
    micromamba create --quiet -y -p "$llama" -c conda-forge 'llama.cpp=*=cpu*'
    touch "$llama/installed"
fi
export GITCREW_LLAMA_SERVER=$llama/bin/llama-server

export GITCREW_GGUF=$GITCREW_CI_TOOLS/smollm2-135m-instruct.gguf
if [[ ! -f $GITCREW_GGUF ]]; then
    "$VENV/bin/python" .ci/make_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct "$GITCREW_GGUF.part"
    mv "$GITCREW_GGUF.part" "$GITCREW_GGUF"
fi
