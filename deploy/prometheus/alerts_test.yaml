# promtool test rules alerts_test.yaml. Each alert fires for the controller "ill", and none for "well".
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="covey",controller="well"}', values: 1x60}
      - {series: 'up{job="covey",controller="ill"}', values: 1x60}
      - {series: 'up{job="covey",controller="ill",instance="dead"}', values: 0x60}
      - {series: 'covey_serving{controller="well"}', values: 1x60}
      - {series: 'covey_serving{controller="ill"}', values: 0x60}
      - {series: 'covey_nodes{controller="well"}', values: 3x60}
      - {series: 'covey_nodes{controller="ill"}', values: 3x60}
      - {series: 'covey_nodes_alive{controller="well"}', values: 3x60}
      - {series: 'covey_nodes_alive{controller="ill"}', values: 2x60}
      - {series: 'covey_agents_enrolled{controller="well"}', values: 100x60}
      - {series: 'covey_agents_enrolled{controller="ill"}', values: 100x60}
      - {series: 'covey_agents_connected{controller="well"}', values: 95x60}
      - {series: 'covey_agents_connected{controller="ill"}', values: 80x60}
      - {series: 'covey_units_failed{controller="well"}', values: 0x60}
      - {series: 'covey_units_failed{controller="ill"}', values: 1x60}
      - {series: 'covey_commit_seconds_sum{controller="well"}', values: 0+1x60}
      - {series: 'covey_commit_seconds_sum{controller="ill"}', values: 0+60x60}
      - {series: 'covey_commit_seconds_count{controller="well"}', values: 0+100x60}
      - {series: 'covey_commit_seconds_count{controller="ill"}', values: 0+100x60}
      - {series: 'covey_loop_lag_seconds_sum{controller="well"}', values: 0+1x60}
      - {series: 'covey_loop_lag_seconds_sum{controller="ill"}', values: 0+10x60}
      - {series: 'covey_loop_lag_seconds_count{controller="well"}', values: 0+60x60}
      - {series: 'covey_loop_lag_seconds_count{controller="ill"}', values: 0+50x60}
      - {series: 'covey_rpcs_refused_total{controller="well"}', values: 5x60}
      - {series: 'covey_rpcs_refused_total{controller="ill"}', values: 0+5x60}
      - {series: 'covey_log_entries_total{level="error",controller="well"}', values: 1x60}
      - {series: 'covey_log_entries_total{level="error",controller="ill"}', values: 0+1x60}
      - {series: 'process_open_fds{job="covey",controller="well"}', values: 100x60}
      - {series: 'process_open_fds{job="covey",controller="ill"}', values: 900x60}
      - {series: 'process_max_fds{job="covey",controller="well"}', values: 1000x60}
      - {series: 'process_max_fds{job="covey",controller="ill"}', values: 1000x60}
      - {series: 'covey_authority_expiry_timestamp_seconds{controller="well"}', values: 253402300799x60}
      - {series: 'covey_authority_expiry_timestamp_seconds{controller="ill"}', values: 86400x60}
    promql_expr_test:
      - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="CoveyNodeDown",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyNodeNotServing",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyControllerDown",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyNodeMissing",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyAgentsAway",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyUnitsInError",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyCommitsSlow",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyNodeOverloaded",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyCallsRefused",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyErrorsLogged",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyOpenFilesRunningOut",controller="ill"}', value: 1}
          - {labels: '{alertname="CoveyAuthorityExpiring",controller="ill"}', value: 1}
