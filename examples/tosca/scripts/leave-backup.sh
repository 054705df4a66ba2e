#!/bin/sh -e
rm -f /etc/backup-url
