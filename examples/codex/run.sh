#!/bin/sh
# Has Codex fix the sample's failing test, in a scratch repository under the new folder $1.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?usage: run.sh NEW_FOLDER}"
cd "$1"

git init --quiet --bare --initial-branch=main hub.git
git init --quiet --initial-branch=main project
cp "$example"/sample/* project
git -C project add .
git -C project -c user.name=example -c user.email=example@example.invalid \
    commit --quiet -m 'Add a leap year rule that fails its test'
git -C project remote add origin "$PWD/hub.git"
git -C project push --quiet --set-upstream origin main

export GITCREW_REPO="$PWD/hub.git"
gitcrew init
gitcrew add --file "$example/task.json"
gitcrew work --config "$example/worker.toml" --drain
gitcrew show fix-leap --diff

cd project
git pull --quiet --ff-only
sh test.sh
echo "The test passes on main."
