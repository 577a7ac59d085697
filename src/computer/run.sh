#!/bin/sh
# Starts one program in a working directory. Arguments:
# TOKEN FOLDER INPUT WAIT CEILING [NAME=VALUE]... -- PROGRAM [ARGUMENT]...
#
# The status lines on stderr let the worker tell a failed computer from a failed program.
token=$1 folder=$2 input=$3 wait=$4 ceiling=$5
shift 5
# shellcheck disable=SC3045 # The limit on processes is -p in dash, and -u in other shells.
[ -z "$ceiling" ] || ulimit -u "$ceiling" 2>/dev/null || ulimit -p "$ceiling" 2>/dev/null
# An earlier program may have locked or removed its own folder.
cd "$folder" 2>/dev/null || { chmod u+rwx "$folder" 2>/dev/null || mkdir "$folder" && cd "$folder"; } || exit
[ "$input" = true ] || exec </dev/null

become() {
    while [ "$1" != -- ]; do
        export "${1?}"
        shift
    done
    shift
    exec "$@"
}

# This fails if the worker has already given up on the program.
printf '%s started\n' "$token" >&2 || exit
[ "$wait" = true ] || become "$@"
(become "$@")
printf '%s ended %s\n' "$token" $? >&2
