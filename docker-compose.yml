# `docker compose up` serves on http://127.0.0.1:8000. Add `--scale worker=3` for more workers.
name: sbr

x-sbr: &sbr
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-connections: &connections
  SBR_DATABASE_URL: postgresql://sbr@postgres:5432/postgres
  PGPASSWORD: ${POSTGRES_PASSWORD:-sbr}
  SBR_BROKER_URL: redis://redis:6379/0

x-healthcheck: &healthcheck
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 30s

services:
  api:
    <<: *sbr
    command: [sbr, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *connections
      SBR_API_KEYS: ${SBR_API_KEYS:-}
      # The port below is published only on loopback. Set keys before you publish it further.
      SBR_ALLOW_UNAUTHENTICATED: "1"
      SBR_ALLOWED_HOSTS: ${SBR_ALLOWED_HOSTS:-api}
      SBR_ROOT_PATH: ${SBR_ROOT_PATH:-}
      SBR_WEBHOOK_HOSTS: ${SBR_WEBHOOK_HOSTS:-}
      SBR_WEBHOOK_SECRET: ${SBR_WEBHOOK_SECRET:-}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *sbr
    command: [sbr, worker]
    environment: *connections
    volumes: ["kernels:/home/sbr/.cache"]
    healthcheck:
      <<: *healthcheck
      interval: 60s
      timeout: 20s
      test:
        - CMD
        - python
        - -c
        - |
          from sbr_worker.settings import Settings
          from sbr_worker.store import Store
          Store(Settings()).maintenance.check()

  redis:
    image: redis:7-alpine
    # It carries only wake-ups, so it needs no persistence.
    command: [redis-server, --save, ""]
    restart: unless-stopped
    healthcheck:
      <<: *healthcheck
      test: [CMD, redis-cli, ping]

  postgres:
    image: postgres:17-alpine
    # Each worker process uses two, so the default of 100 would allow only about 30 of them.
    command: [postgres, -c, max_connections=1000]
    environment:
      POSTGRES_USER: sbr
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-sbr}
      POSTGRES_DB: postgres
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      <<: *healthcheck
      # Over TCP, because the server that initialises the volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sbr]

volumes:
  database:
  kernels:
