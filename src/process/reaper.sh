#!/bin/sh
# Kills a process's children once that process has exited, even if it crashed or was killed.
#
# Reads "+ GROUP" and "- GROUP" lines, which add and remove process groups, until its input closes.
# $1 is the prefix of the environment entry that marks descendants. On Linux, the mark also finds
# descendants that left their process group.
marker=$1
groups=' '
while read -r sign group; do
    case $sign in
    +) groups="$groups$group " ;;
    -) case $groups in *" $group "*) groups="${groups%% "$group" *} ${groups#* "$group" }" ;; esac ;;
    esac
done

signal_all() {
    found=1
    for group in $groups; do
        kill -s "$1" -- "-$group" && found=0
    done
    marked=$(grep -lsF -- "$marker" /proc/[0-9]*/environ)
    for file in $marked; do
        pid=${file#/proc/}
        kill -s "$1" "${pid%/environ}" && found=0
    done
    return $found
}

if signal_all TERM; then
    sleep 0.5
    signal_all KILL
fi
