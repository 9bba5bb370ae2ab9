# Two replicas on one PostgreSQL. See docs/operations.md.
name: anya2a

x-gateway: &gateway
  build: ..
  init: true # Reaps what command agents leave behind.
  restart: unless-stopped
  stop_grace_period: 45s # More than drainDelay and drain together, with 10 seconds to spare.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    ANYA2A_DB: postgresql://anya2a@postgres/anya2a
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD.}
  volumes: ["./config:/config:ro"]
  depends_on:
    postgres: {condition: service_healthy}

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:3008:3008"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:3009:3008"]
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: anya2a
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD.}
    volumes: ["log:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that runs during the first set-up has only a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, anya2a]
      interval: 2s
      retries: 30

volumes:
  log:
