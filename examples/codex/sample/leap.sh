#!/bin/sh
# Says whether the year $1 is a leap year.
if [ $(($1 % 4)) -eq 0 ]; then echo leap; else echo common; fi
