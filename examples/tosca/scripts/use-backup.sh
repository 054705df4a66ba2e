#!/bin/sh -e
echo "$url" >/etc/backup-url
