#!/bin/sh -e
cd "/srv/$port"
setsid python3 -m http.server "$port" >/dev/null 2>&1 &
echo $! >"/run/web-$port.pid"
until python3 -c "import socket; socket.create_connection(('127.0.0.1', $port))" 2>/dev/null; do sleep 0.05; done
