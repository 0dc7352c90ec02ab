# Two relays on PostgreSQL and NATS. Nodes reach them at ports 8443 and 8444 of DROVER_HOST.
#
#   DROVER_HOST=relay.example POSTGRES_PASSWORD=… DROVER_OWNER_PASSWORD=… docker compose -f deploy/compose.yaml up -d
#   docker compose -f deploy/compose.yaml exec relay-1 drover invite
name: drover

x-relay: &relay
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    postgres: { condition: service_healthy }
    nats: { condition: service_started }

x-settings: &settings
  DROVER_DATABASE: postgres://drover@postgres/drover
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
  DROVER_NATS: nats://nats:4222
  DROVER_OWNER_PASSWORD: ${DROVER_OWNER_PASSWORD:?choose the owner's first password}

services:
  relay-1:
    <<: *relay
    environment:
      <<: *settings
      DROVER_PUBLIC_URL: https://${DROVER_HOST:?name this machine as nodes reach it}:8443
      DROVER_CLUSTER_URL: https://relay-1:8443
    ports: ["8443:8443/tcp", "8443:8443/udp"]
    volumes: ["relay-1:/var/lib/drover"]

  relay-2:
    <<: *relay
    environment:
      <<: *settings
      DROVER_PUBLIC_URL: https://${DROVER_HOST:?name this machine as nodes reach it}:8444
      DROVER_CLUSTER_URL: https://relay-2:8443
    ports: ["8444:8443/tcp", "8444:8443/udp"]
    volumes: ["relay-2:/var/lib/drover"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: drover
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "drover"]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]

  nats:
    image: nats:2
    restart: unless-stopped

volumes: { relay-1: {}, relay-2: {}, postgres: {} }
