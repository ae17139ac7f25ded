# promtool test rules ops/alerts.test.yml
# Each alert is quiet for ten minutes of normal data, and fires once the trouble has lasted.
rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="interlock"}', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: InterlockScrapeFailing, eval_time: 10m}
      - alertname: InterlockScrapeFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: interlock}
            exp_annotations: {summary: "The server is down, or it cannot read Redis."}

  - interval: 1m
    input_series:
      - {series: 'interlock_queue_depth{stage="tool",agent="ops"}', values: 3x20}
      - {series: 'interlock_steps_in_flight{stage="tool",agent="ops"}', values: 0x20}
      - {series: 'interlock_workers_serving{stage="tool",agent="ops"}', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: InterlockWorkWithoutWorkers, eval_time: 10m}
      - alertname: InterlockWorkWithoutWorkers
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, stage: tool, agent: ops}
            exp_annotations: {summary: "No worker serves the tool stage of ops, and work waits."}

  - interval: 1m
    input_series:
      - {series: 'interlock_queue_age_seconds{stage="model",agent="ops"}', values: 60x10 300x10}
    alert_rule_test:
      - {alertname: InterlockQueueSlow, eval_time: 10m}
      - alertname: InterlockQueueSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, stage: model, agent: ops}
            exp_annotations: {summary: "Steps wait over two minutes for the model stage of ops."}

  - interval: 1m
    input_series:
      - {series: 'interlock_oldest_request_age_seconds', values: 13500+60x20}
    alert_rule_test:
      - {alertname: InterlockRequestWaiting, eval_time: 10m}
      - alertname: InterlockRequestWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A request has waited over four hours; `interlock pending` lists it."}

  - interval: 1m
    input_series:
      - {series: 'interlock_in_doubt_calls_pending', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: InterlockCallInDoubt, eval_time: 10m}
      - alertname: InterlockCallInDoubt
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A call may or may not have taken effect, and a person has to say which."}

  - interval: 1m
    input_series:
      - {series: 'interlock_break_glass_total{instance="first"}', values: 0x50 1x40}
      - {series: 'interlock_break_glass_total{instance="before any scrape"}', values: _x51 1x40}
      - {series: 'interlock_break_glass_total{instance="between scrapes"}', values: 0x20 _x30 1x40}
      - {series: 'interlock_break_glass_total{instance="after a reset"}', values: 5x49 0 1x40}
      - {series: 'interlock_break_glass_total{instance="none between scrapes"}', values: 3x20 _x30 3x40}
      - {series: 'interlock_break_glass_total{instance="never"}', values: 0x90}
    alert_rule_test:
      - {alertname: InterlockOverride, eval_time: 20m}
      - alertname: InterlockOverride
        eval_time: 51m
        exp_alerts:
          - exp_labels: {severity: critical, instance: first}
            exp_annotations: &overridden
              summary: "Someone overrode an approval policy; the audit's break_glass record says who and why."
          - {exp_labels: {severity: critical, instance: before any scrape}, exp_annotations: *overridden}
          - {exp_labels: {severity: critical, instance: between scrapes}, exp_annotations: *overridden}
          - {exp_labels: {severity: critical, instance: after a reset}, exp_annotations: *overridden}
      - {alertname: InterlockOverride, eval_time: 70m}

  - interval: 1m
    input_series:
      - {series: 'interlock_dead_letters_total{stage="notify"}', values: 4x10 5x10}
    alert_rule_test:
      - {alertname: InterlockDeadLetters, eval_time: 10m}
      - alertname: InterlockDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, stage: notify}
            exp_annotations: {summary: "Messages in the notify stage were given up."}

  - interval: 1m
    input_series:
      - {series: 'interlock_reclaims_total{stage="model"}', values: 0 0 9x8 10+1x10}
    alert_rule_test:
      - {alertname: InterlockWorkersLosingSteps, eval_time: 10m}
      - alertname: InterlockWorkersLosingSteps
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Steps keep being taken over, so workers are crashing or stalling."}

  - interval: 1m
    input_series:
      - {series: 'interlock_runs_total{status="completed"}', values: 0+100x21}
      - {series: 'interlock_runs_total{status="failed"}', values: 0+1x10 60+50x10}
    alert_rule_test:
      - {alertname: InterlockRunsFailing, eval_time: 10m}
      - alertname: InterlockRunsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "More than 5% of runs fail; interlock_run_errors_total says why."}

  - interval: 1m
    input_series:
      - {series: interlock_cold_store_failures_total, values: 0 0 1x8 2+6x10}
    alert_rule_test:
      - {alertname: InterlockColdStoreFailing, eval_time: 10m}
      - alertname: InterlockColdStoreFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Nothing moves to the cold store, so Redis grows; `interlock doctor` says why."}
