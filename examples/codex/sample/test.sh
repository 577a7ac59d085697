#!/bin/sh
# Exits with 1 if leap.sh gets a year wrong.
status=0
for pair in 2023:common 2024:leap 1900:common 2000:leap; do
    year=${pair%:*} expected=${pair#*:}
    got=$(sh leap.sh "$year")
    if [ "$got" != "$expected" ]; then
        echo "$year: expected $expected, got $got"
        status=1
    fi
done
exit $status
