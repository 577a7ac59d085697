#!/bin/sh
# The first process of a container: exits once no remote supervisor has been running for $1 seconds.
trap exit TERM
# USR1 means that a worker is about to start a supervisor, which may take a while on a busy machine.
trap 'idle=-10' USR1
idle=-10
while [ "$idle" -lt "$1" ]; do
    # The command builtin keeps this shell alive if the process limit refuses the fork.
    command eval 'sleep 1' 2>/dev/null && idle=$((idle + 1))
    for process in /proc/[0-9]*; do
        words=
        read -r words <"$process/cmdline"
        case $words in *gitcrew-keeper) idle=0 && break ;; esac
    done 2>/dev/null
done
