#!/bin/sh
# Runs three days of the company under the new folder $1. The other arguments choose the model.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?usage: run.sh NEW_FOLDER --model PROVIDER/NAME}"
cd "$1"
shift

unset GITCREW_REPO GITCREW_BRANCH
gitcrew init company --team company
cd company
cp -R "$example/schedules" "$example/gitcrew.json" .
git add .
git -c user.name=example -c user.email=example@example.invalid \
    commit --quiet -m 'Add a budget and a review on Wednesdays'
git push --quiet
gitcrew check

gitcrew simulate --days 3 --start '2027-01-04 08:00' --dir ../copy --tools \
    --send ceo='We need a name and a slogan for our new oolong by Wednesday, from a tea specialist.' \
    --answer 'Use your judgement.' "$@"
