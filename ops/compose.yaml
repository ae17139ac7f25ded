# Not run here: the tests start no container. docs/guides/operations.md has the commands.
name: interlock

x-interlock: &interlock
  build:
    context: ..
    dockerfile: ops/Dockerfile
  environment:
    REDIS_URL: redis://:${REDIS_PASSWORD:?make one with openssl rand -hex 32}@redis:6379
    INTERLOCK_SECRET_KEY: ${INTERLOCK_SECRET_KEY:?make one with openssl rand -hex 32}
    INTERLOCK_AUDIT_KEY: ${INTERLOCK_AUDIT_KEY:?make one with openssl rand -hex 32}
    INTERLOCK_COLD_STORE: /cold
  volumes:
    - cold:/cold
  depends_on:
    redis:
      condition: service_healthy
  init: true
  restart: unless-stopped

services:
  redis:
    image: redis:7
    # It publishes no port: whoever can write to Redis can approve a call.
    command: [redis-server, /etc/redis.conf, --bind, 0.0.0.0, --dir, /data, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - ./redis.conf:/etc/redis.conf:ro
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  worker:
    <<: *interlock
    command: [worker]
    # Longer than the worker's drain, or a stop would leave calls in doubt.
    stop_grace_period: 40s

  web:
    <<: *interlock
    # The metrics port is on the container's own loopback, for a Prometheus with `network_mode: service:web`.
    # Any other scrapes port 8000 with a token.
    command: [serve, --host, 0.0.0.0, --metrics-port, "9464"]
    ports:
      - 127.0.0.1:8000:8000

volumes:
  cold:
  redis:
