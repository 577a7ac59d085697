#!/bin/sh
# Looks after one working directory in a container or on an ssh host. Arguments:
# TOKEN WORK_DIR_ID [FOLDER AGENT FRESH PASSWD GROUP]
#
# Answers the requests end MARK and list until stdin closes, as it does when the worker dies. Then kills the
# programs of the working directory. Given a FOLDER, it also keeps the remote copy of the directory there.
token=$1 desk=$2 slot=
trap '' HUP PIPE

# Kills the processes with a given mark. Uses only builtins, so it works even at the process limit.
end() {
    passes=0 found=true
    while [ -n "$found" ] && [ $((passes += 1)) -le 50 ]; do
        found=
        for process in /proc/[0-9]*; do
            entry=
            while read -r entry || [ -n "$entry" ]; do
                case $entry in *"GITCREW_RUN=$1"*) found=true && end_one "${process#/proc/}" ;; esac
                entry=
            done <"$process/environ"
        done 2>/dev/null
    done
}

# Kills a process, and its process group too unless another live process leads the group.
end_one() {
    read -r stat <"/proc/$1/stat" || return
    group=${stat##*) ? }
    group=${group#* }
    group=${group%% *}
    if [ "$group" -gt 1 ] && { [ "$group" = "$1" ] || [ ! -e "/proc/$group" ]; }; then
        kill -KILL "-$group"
    fi
    kill -KILL "$1"
}

list() {
    [ -d "$slot/desk" ] || mkdir "$slot/desk" || return
    find "$slot/desk" -maxdepth 0 -type d ! -perm -700 -exec chmod u+rwx {} \;
    find "$slot/desk" -ignore_readdir_race -mindepth 1 \
        \( -type d ! -perm -500 -exec chmod u+rx {} \; -o -type f ! -perm -400 -exec chmod u+r {} \; -o -true \) \
        -printf '%y %s %m,%T@,%C@,%i %P\0'
}

remove() {
    chmod -R u+rwx "$1" 2>/dev/null
    rm -rf "$1"
}

settle() {
    umask 077
    mkdir -p "./$1/$2/home" "./$1/$2/desks" && cd "./$1/$2" || return
    slot=$PWD/desks/$desk
    if [ "$3" = true ]; then
        mkdir "$slot" "$slot/desk" "$slot/tmp" "$slot/shm" || return
    fi
    echo $$ >"$slot/keeper" && printf %s "$4" >"$slot/passwd" && printf %s "$5" >"$slot/group" || return
    # Removes working directories that were left behind when the host itself went down.
    find desks -mindepth 2 -maxdepth 2 -name keeper -mmin +1440 | while read -r old; do
        read -r pid <"$old" && [ ! -e "/proc/$pid" ] && remove "${old%/keeper}"
    done
    printf '%s\n' "$(id -u)" "$HOME" "$PWD"
}

answer() {
    printf '\0%s %s\n' "$token" "$1"
}

[ -r /proc/self/environ ] || { echo "it must run Linux, with /proc" >&2 && exit 1; }
answer 0
if [ $# -gt 2 ]; then
    case $3 in /*) cd / || exit ;; esac
    shift 2
    settle "$@" || exit
fi
answer 0
while read -r verb mark; do
    case $verb in
    end) end "$mark" || true ;;
    list) list ;;
    esac
    answer $(($? > 0))
done
end "$desk"
[ -z "$slot" ] || remove "$slot"
