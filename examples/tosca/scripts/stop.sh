#!/bin/sh
pid=$(cat "/run/web-$port.pid" 2>/dev/null) || exit 0
while kill "$pid" 2>/dev/null; do sleep 0.05; done
rm "/run/web-$port.pid"
