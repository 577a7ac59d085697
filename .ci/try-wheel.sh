#!/usr/bin/env bash
# Uses a wheel as someone with no Rust would: in a fresh virtual environment, outside the checkout.
#
#   .ci/try-wheel.sh WHEEL [FLAGS FOR play]     with $VENV naming an environment that has pip and uv
set -euo pipefail
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
wheel=$(realpath "$1")
shift
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
cd "$place"

python3 -m venv --without-pip venv
install=("$VENV/bin/pip" --python venv/bin/python install --quiet --disable-pip-version-check)
"${install[@]}" --no-index "$wheel"
"${install[@]}" "$(grep '^pytest==' "$checkout/.ci/requirements.txt")"

unset GITCREW_BIN GITCREW_REPO GITCREW_BRANCH PYTHONPATH
export GITCREW_HOME=$place/state
PATH=$(dirname "$(command -v git)"):/usr/bin:/bin
if command -v cargo rustc; then
    echo "Rust is still on the PATH" >&2
    exit 1
fi

UV_TOOL_DIR=$place/tools UV_TOOL_BIN_DIR=$place/bin \
    "$VENV/bin/uv" tool install --quiet --no-cache --offline --python venv/bin/python "$wheel"
bin/gitcrew --version
tools/gitcrew/bin/python -m gitcrew --version

# The environment isn't on the PATH, so the package must find its own binary. The manual's examples are among the tests.
venv/bin/python -B -m pytest --quiet -p no:cacheprovider "$checkout/python/tests"
venv/bin/gitcrew play --dir game "$@" | tee played
grep -q 'Victory!' played
