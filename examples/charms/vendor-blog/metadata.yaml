name: vendor-blog
summary: A blog, whose stack also calls its server myHost.
requires:
  db: {interface: mysql}
