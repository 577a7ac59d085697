#!/bin/sh
# Runs a program from a folder in which the agent can't write.
cd / && exec "$@"
