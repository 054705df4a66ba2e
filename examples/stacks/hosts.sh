#!/bin/sh
# Rewrites the cluster's part of /etc/hosts, in place, since that file may be a mount.
set -e
kept=$(grep -v ' # cluster$' /etc/hosts)
{ echo "$kept"; echo "$entries" | sed 's/$/ # cluster/'; } >/etc/hosts
