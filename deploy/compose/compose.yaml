# Three nodes and three members of a replica set, on one host. Run ./prepare.sh first.
# Checked: see "What was checked" in docs/operations.md.
name: covey

x-service: &service
  user: ${COVEY_USER:?run ./prepare.sh first}
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped
  ulimits:
    nofile: ${COVEY_OPEN_FILES:-65536}

x-member: &member
  <<: *service
  image: mongo:8.0
  entrypoint: [mongod, --dbpath, /data/db, --replSet, covey, --keyFile, /run/secrets/member-key]
  command: [--bind_ip_all, --nounixsocket, --quiet, --wiredTigerCacheSizeGB, "1"]
  secrets: [member-key]
  networks: [database]

x-node: &node
  <<: *service
  image: covey
  environment:
    COVEY_CERTIFICATE_LIFETIME:
    COVEY_METRICS_CLIENTS:
  networks: [database, default]
  depends_on:
    initiate: {condition: service_completed_successfully}

services:
  mongo-0: {<<: *member, volumes: ["./state/mongo-0:/data/db"]}
  mongo-1: {<<: *member, volumes: ["./state/mongo-1:/data/db"]}
  mongo-2: {<<: *member, volumes: ["./state/mongo-2:/data/db"]}

  initiate:
    <<: *service
    image: covey
    command: [python, /initiate.py, /run/secrets/settings]
    volumes: ["./initiate.py:/initiate.py:ro"]
    secrets: [{source: node-0, target: settings}]
    network_mode: service:mongo-0
    depends_on: [mongo-0, mongo-1, mongo-2]
    healthcheck: {disable: true}
    restart: "no"

  node-0:
    <<: *node
    secrets: [{source: node-0, target: settings}]
    volumes: ["./state/cache-0:/var/cache/covey"]
    ports: ["${COVEY_ADDRESS}:17070-17072:17070-17072"]
  node-1:
    <<: *node
    secrets: [{source: node-1, target: settings}]
    volumes: ["./state/cache-1:/var/cache/covey"]
    ports: ["${COVEY_ADDRESS}:17080-17082:17080-17082"]
  node-2:
    <<: *node
    secrets: [{source: node-2, target: settings}]
    volumes: ["./state/cache-2:/var/cache/covey"]
    ports: ["${COVEY_ADDRESS}:17090-17092:17090-17092"]

networks:
  database: {internal: true}

secrets:
  member-key: {file: ./state/member-key}
  node-0: {file: ./state/node-0.json}
  node-1: {file: ./state/node-1.json}
  node-2: {file: ./state/node-2.json}
