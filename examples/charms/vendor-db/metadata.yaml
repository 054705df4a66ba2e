name: vendor-db
summary: A stand-in for a database, which runs on a server of its own stack.
provides:
  db: {interface: mysql}
