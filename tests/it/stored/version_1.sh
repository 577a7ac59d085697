#!/usr/bin/env bash
# Made version_1.tar.gz, which holds a queue, a state folder and a worker.toml in mid-use.
# Usage: version_1.sh GITCREW ARCHIVE, where GITCREW is a build of commit f41707b.
set -euo pipefail
gitcrew=$(realpath "$1") archive=$(realpath "$2")
WORLD=$(mktemp -d)
cd "$WORLD"
export WORLD HOME=$WORLD/home GITCREW_HOME=$WORLD/state GIT_TEMPLATE_DIR=
# The address that `World::reach_over_ssh` gives, since it names the queue's state folder.
export GITCREW_REPO=crew@example.invalid:hub.git GIT_SSH_VARIANT=ssh
# shellcheck disable=SC2016
export GIT_SSH_COMMAND='ssh() { for last; do :; done; cd "$WORLD" && eval "$last"; }; ssh'
mkdir home
git config --global user.name tester
git config --global user.email tester@example.invalid

# A model that writes to its home and to an output, and then asks a question.
python3 - >port <<'END' &
import http.server, json
calls = [("write_file", {"path": "~/diary", "content": "Dear diary"}),
         ("write_file", {"path": "results/tea.md", "content": "Oolong"}),
         ("ask_person", {"question": "Which roast?"})]
class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        made = [{"index": n, "id": f"call_1_{n}", "type": "function",
                 "function": {"name": name, "arguments": json.dumps(given)}} for n, (name, given) in enumerate(calls)]
        chunk = {"choices": [{"delta": {"tool_calls": made}, "finish_reason": "tool_calls"}],
                 "usage": {"prompt_tokens": 100000, "completion_tokens": 1000}}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())
server = http.server.HTTPServer(("127.0.0.1", 0), Model)
print(server.server_port, flush=True)
server.handle_request()
END
until [[ -s port ]]; do sleep 0.1; done
DEEPSEEK_BASE_URL=http://127.0.0.1:$(cat port)/v1
export DEEPSEEK_BASE_URL

echo DEEPSEEK_API_KEY=a-test-key >.env
cat >worker.toml <<'END'
agent = "night"
can = ["research"]
slots = 2
lease = "10m"
poll = "100ms"
grace = "30s"
env_file = ".env"
model = "deepseek/deepseek-chat"
price = { input = 1, output = 2 }
tools = true
web_hosts = ["docs.example.com"]

[limits]
turns = 20

[subtasks]
types = ["job"]

[models]
local = { model = "qwen3", base_url = "http://localhost:8080/v1", price = { input = 0, output = 0 } }

[disciplines]
quick = "local"

[computer]
kind = "folder"

[repos.this]
merge = ["main"]

[checks]
tests = "grep fixed login.txt"

[types.job]
exec = 'echo "$GITCREW_TASK_ID" >>"$WORLD/ran"; sh'
END

git init -q --bare -b main hub.git
git clone -q "$GITCREW_REPO" app
(cd app && git checkout -qB main && echo broken >login.txt && git add . && git commit -qm Start && git push -q origin main)
"$gitcrew" init --team studio
git clone -q --branch gitcrew "$GITCREW_REPO" queue
mkdir queue/flows queue/schedules
cat >queue/flows/post.yaml <<'END'
defaults: {type: job}
steps:
  - {id: draft, prompt: echo A draft, approval: true}
  - {id: publish, depends_on: draft, prompt: echo Published}
END
printf '%s\n' 'cron: 0 0 1 1 *' 'timezone: UTC' 'missed: skip' 'task: {type: greeting, input: Happy new year}' >queue/schedules/yearly.yaml
(cd queue && git add . && git commit -qm "Add a flow and a schedule" && git push -q)

printf '%s\n' word one two three >words.csv
"$gitcrew" add "echo Long ago" --type job --id old
"$gitcrew" add "exit 1" --type job --id broken --set max_retries=0
"$gitcrew" add "echo fixed >login.txt" --type job --id fix --set code=true --set check=tests
"$gitcrew" add "Write about tea" --type research --id tea --output results/tea.md
"$gitcrew" add --each words.csv --type job --input "echo {{ word }}" --limit 2
"$gitcrew" flow run post --id post
"$gitcrew" work --config worker.toml --drain
"$gitcrew" archive old
"$gitcrew" memory prefer copy tone "No exclamation marks"
"$gitcrew" memory search ago

# The remote goes away while a task runs, and the worker is killed with the result in its outbox.
# shellcheck disable=SC2016
"$gitcrew" add 'mv "$WORLD/hub.git" "$WORLD/away.git"; echo Paid for' --type job --id paid
"$gitcrew" add "echo At last" --type job --id after --after paid --after old
"$gitcrew" work --config worker.toml &
until grep -rqs "Paid for" state/queues/*/*/outbox; do sleep 0.1; done
kill -9 $!
wait
mv away.git hub.git

"$gitcrew" list --json >list.json
"$gitcrew" usage --json >usage.json
tar --owner=0 --group=0 --numeric-owner -czf "$archive" hub.git state worker.toml .env words.csv list.json usage.json
