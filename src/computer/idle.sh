#!/bin/sh
# A container's first process: exits once no desk's keeper has been there for $1 seconds.
trap exit TERM
# A worker is about to start a keeper, which may take a while on a busy machine.
trap 'idle=-10' USR1
idle=-10
while [ "$idle" -lt "$1" ]; do
    # Under `command`, a fork that the limit on processes refuses doesn't end this shell.
    command eval 'sleep 1' 2>/dev/null && idle=$((idle + 1))
    for process in /proc/[0-9]*; do
        words=
        read -r words <"$process/cmdline"
        case $words in *gitcrew-keeper) idle=0 && break ;; esac
    done 2>/dev/null
done
