#!/usr/bin/env bash
# The baseline: a worker made of git and jq, which pushes once to claim a task and once to finish it.
# It makes one pass over the checkout that it is started in, so no sleep between passes is timed.
set -euo pipefail

# Moves the task in file $1 to state $2, sets its field $3 to $4, and pushes that.
publish() {
    jq --arg state "$2" --arg field "$3" --arg value "$4" --arg now "$(date -u +%FT%TZ)" \
        '. + {state: $state, ($field): $value, updated_at: $now}' "$1" >next
    mv next "$1"
    git add "$1"
    git commit --quiet --message "loop: $2 $1"
    git push --quiet origin main
}

git pull --quiet origin main
for task in tasks/*.json; do
    [[ $(jq -r .type "$task") == job && $(jq -r .state "$task") == pending ]] || continue
    publish "$task" assigned assigned_to loop
    input=$(jq -r .input "$task")
    publish "$task" completed result "$(true "$input")"
done
