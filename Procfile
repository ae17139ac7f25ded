redis: . ops/procfile.sh && mkdir -p "$REDIS_DIR" && exec redis-server ops/redis.conf --port "$REDIS_PORT" --dir "$REDIS_DIR"
guardrail: . ops/procfile.sh && await_redis && exec interlock worker "$INTERLOCK_APP" --stages guardrail
model: . ops/procfile.sh && await_redis && exec interlock worker "$INTERLOCK_APP" --stages model
tool: . ops/procfile.sh && await_redis && exec interlock worker "$INTERLOCK_APP" --stages tool
approval: . ops/procfile.sh && await_redis && exec interlock worker "$INTERLOCK_APP" --stages approval
slack: . ops/procfile.sh && await_redis && exec interlock slack "$INTERLOCK_APP" --idle-if-unused
serve: . ops/procfile.sh && await_redis && exec interlock serve "$INTERLOCK_APP" --port "$HTTP_PORT" --metrics-port "$INTERLOCK_METRICS_PORT"
