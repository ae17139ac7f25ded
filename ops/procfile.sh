# Defaults for the Procfile, whose lines source this file. Override them in the environment or in .env.

# Not 6379: installing the redis-server package often starts a server there, one that is not durable.
: "${REDIS_PORT:=6380}"
: "${REDIS_DIR:=.interlock/procfile}"
# Not PORT: honcho sets that to another number for each line.
: "${HTTP_PORT:=8000}"
: "${INTERLOCK_METRICS_PORT:=9464}"
: "${INTERLOCK_APP:=examples.ops_agent:app}"
export REDIS_URL="redis://127.0.0.1:$REDIS_PORT"
PATH=$PATH:$PWD/.venv/bin

# All lines start at once, and Redis answers only after it has replayed its log. If it exits, honcho ends the wait.
await_redis() {
    until [ "$(redis-cli -p "$REDIS_PORT" ping 2>/dev/null)" = PONG ]; do sleep 0.2; done
}
