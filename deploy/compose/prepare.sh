#!/bin/sh
# Writes the keys and settings that compose.yaml needs, and makes this client the controller's administrator.
set -eu
if [ $# != 3 ]; then
    echo "usage: $0 CLOUD NAME IP, where IP is this host's as clients and machines reach it" >&2
    exit 2
fi
cd "$(dirname "$0")"
umask 077
random() { od -An -N32 -tx1 /dev/urandom | tr -d ' \n'; }

covey prepare-controller "$1" "$2" --output state --node "$3:17070" --node "$3:17080" --node "$3:17090" \
    --mongo-uri "mongodb://covey:$(random)@mongo-0,mongo-1,mongo-2/?replicaSet=covey"
random >state/member-key
for number in 0 1 2; do
    mkdir state/mongo-$number state/cache-$number
done
printf 'COVEY_ADDRESS=%s\nCOVEY_USER=%s:%s\n' "$3" "$(id -u)" "$(id -g)" >.env
echo "\`docker compose up -d\`, in $PWD, does that for you" >&2
