#!/bin/sh
# An MCP server for tests: scripted.sh modern|legacy|strict LOG [WORD]. It notes in LOG what happens.
era=$1 log=$2 word=${3:-}
echo start >>"$log"
echo 'a banner, which is no JSON'

answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
refuse() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":%s,"message":"%s"}}\n' "$id" "$1" "$2"; }
say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}],\"isError\":${2:-false}}"; }
tool() { printf '{"name":"%s","description":"%s","inputSchema":{}}' "$1" "$2"; }
# Prints the string value of the first JSON field with this name.
field() { rest=${line#*\""$1"\":\"} && printf %s "${rest%%\"*}"; }

call() {
    line=${line#*\"params\":}
    case $line in *'"name":"gitcrew"'*) line=${line%%'"name":"gitcrew"'*}${line#*'"name":"gitcrew"'} ;; esac
    echo "call $(field name)" >>"$log"
    case $(field name) in
    echo) say "$(field text)" ;;
    place) say "$word in $PWD at $HOME, ${MOOD:-no mood}, ${SOME_TOKEN:-no key}" ;;
    fail) say 'no such file' true ;;
    crash) echo "dying with ${SOME_TOKEN:-nothing}" >&2 && exit 3 ;;
    hang) echo 'stuck on a lock' >&2 ;;
    late)
        own=$id id=9999
        say 'for another request'
        echo '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"busy"}}'
        id=$own
        say 'for this one'
        ;;
    *) refuse -32602 'bad tool' ;;
    esac
}

while IFS= read -r line; do
    id=${line#*\"id\":} && id=${id%%[!0-9]*}
    case $era,$(field method) in
    modern,server/discover)
        answer '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}'
        ;;
    strict,server/discover) echo 'expected initialize' >&2 && exit 1 ;;
    legacy,initialize | strict,initialize)
        answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}'
        ;;
    *,notifications/*) ;;
    *,tools/list)
        case $line in
        *'"cursor":""'*)
            answer "{\"tools\":[$(tool crash Exits),$(tool hang Waits),$(tool late Dawdles),$(tool odd.one 'Is refused')]}"
            ;;
        *) answer "{\"tools\":[$(tool echo 'Repeats a text'),$(tool place 'Says where it runs'),$(tool fail Fails)],\"nextCursor\":\"\"}" ;;
        esac
        ;;
    *,tools/call) call ;;
    *) refuse -32601 'no such method' ;;
    esac
done
echo 'stdin closed' >>"$log"
