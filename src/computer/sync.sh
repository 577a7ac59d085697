#!/bin/sh
# One sync step, run in the remote copy of a working directory. Stdin has NUL-terminated paths, or an archive.
[ "$1" = pack ] || find . -type d ! -perm -700 -exec chmod u+rwx {} \;
case $1 in
remove) exec xargs -0 rm -rf -- ;;
# Files get this host's time, so that a build sees them as new whatever the worker's clock says.
unpack) exec tar -x --touch --no-same-owner -f - ;;
pack)
    tar -c --no-recursion --hard-dereference --ignore-failed-read --null -T - -f -
    # Exit code 1 means that a file changed meanwhile, which the next listing shows.
    [ $? -le 1 ]
    ;;
esac
