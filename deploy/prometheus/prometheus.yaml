# Each node serves its metrics on its third port, to the addresses in its COVEY_METRICS_CLIENTS.
# Checked: see "What was checked" in docs/operations.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: covey
    static_configs:
      - targets: ["127.0.0.1:17072"]
        labels: {controller: production}
