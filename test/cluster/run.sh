#!/bin/sh
# Runs a command in a network namespace that has only loopback, since MPI's launchers listen on every address.
set -eu
if [ -z "${PIPE_TEST_ISOLATED:-}" ]; then
  [ "$(id -u)" = 0 ] || as_root=--map-root-user
  PIPE_TEST_ISOLATED=1 exec unshare --net ${as_root:-} sh "$0" "$@"
fi
ip link set lo up
# Without a second address, Slurm cannot resolve even 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
exec "$@"
