#!/bin/sh -e
mkdir -p "/srv/$port"
echo "$text" >"/srv/$port/index.html"
