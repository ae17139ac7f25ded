groups:
  - name: interlock
    rules:
      - alert: InterlockScrapeFailing
        expr: up{job="interlock"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The server is down, or it cannot read Redis."

      - alert: InterlockWorkWithoutWorkers
        expr: interlock_queue_depth + interlock_steps_in_flight > 0 and interlock_workers_serving == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker serves the {{ $labels.stage }} stage of {{ $labels.agent }}, and work waits."

      - alert: InterlockQueueSlow
        expr: interlock_queue_age_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Steps wait over two minutes for the {{ $labels.stage }} stage of {{ $labels.agent }}."

      - alert: InterlockRequestWaiting
        expr: interlock_oldest_request_age_seconds > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A request has waited over four hours; `interlock pending` lists it."

      - alert: InterlockCallInDoubt
        expr: interlock_in_doubt_calls_pending > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A call may or may not have taken effect, and a person has to say which."

      # increase() alone misses one that came before the first scrape, or during an outage that stopped the scrapes.
      - alert: InterlockOverride
        expr: >-
          increase(interlock_break_glass_total[15m]) > 0
          or interlock_break_glass_total
          > (last_over_time(interlock_break_glass_total[1w] offset 15m) or 0 * interlock_break_glass_total)
        labels: {severity: critical}
        annotations:
          summary: "Someone overrode an approval policy; the audit's break_glass record says who and why."

      - alert: InterlockDeadLetters
        expr: increase(interlock_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages in the {{ $labels.stage }} stage were given up."

      - alert: InterlockWorkersLosingSteps
        expr: sum without (stage) (increase(interlock_reclaims_total[5m])) > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "Steps keep being taken over, so workers are crashing or stalling."

      - alert: InterlockColdStoreFailing
        expr: increase(interlock_cold_store_failures_total[5m]) > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "Nothing moves to the cold store, so Redis grows; `interlock doctor` says why."

      - alert: InterlockRunsFailing
        expr: >-
          sum without (status) (rate(interlock_runs_total{status="failed"}[5m]))
          / sum without (status) (rate(interlock_runs_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than 5% of runs fail; interlock_run_errors_total says why."
