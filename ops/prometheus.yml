# prometheus --config.file=ops/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Every `interlock serve` reports its whole deployment, so give each deployment one target.
  - job_name: interlock
    static_configs:
      - targets: ["127.0.0.1:9464"] # interlock serve --metrics-port 9464
    # The public port needs a token: interlock tokens create prometheus --rights metrics
    # authorization:
    #   credentials_file: /etc/prometheus/interlock-token
