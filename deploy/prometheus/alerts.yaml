# Checked: see "What was checked" in docs/operations.md.
groups:
  - name: covey
    rules:
      - alert: CoveyNodeDown
        expr: up{job="covey"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gives no metrics; see whether its process runs"
      - alert: CoveyNodeNotServing
        expr: covey_serving == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs but does not serve; see its log, and MongoDB"
      - alert: CoveyControllerDown
        expr: count by (controller) (up{job="covey"}) unless count by (controller) (covey_serving == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.controller }} serves; workloads run on, but nothing can change"
      - alert: CoveyNodeMissing
        expr: covey_nodes_alive < covey_nodes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} misses another node; bring that back, or replace it"
      - alert: CoveyAgentsAway
        expr: covey_agents_connected < 0.9 * covey_agents_enrolled
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the agents of {{ $labels.instance }} are away; see covey status"
      - alert: CoveyUnitsInError
        expr: covey_units_failed > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Units on {{ $labels.instance }} have a failed hook; see covey status"
      - alert: CoveyCommitsSlow
        expr: rate(covey_commit_seconds_sum[5m]) > 0.5 * rate(covey_commit_seconds_count[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits of {{ $labels.instance }} take over 0.5 s; see MongoDB's disks and members"
      - alert: CoveyNodeOverloaded
        expr: rate(covey_loop_lag_seconds_sum[5m]) > 0.1 * rate(covey_loop_lag_seconds_count[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs over 0.1 s late; add a node"
      - alert: CoveyCallsRefused
        expr: rate(covey_rpcs_refused_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A caller of {{ $labels.rpc }} is at its limit; the log of {{ $labels.instance }} names it"
      - alert: CoveyErrorsLogged
        expr: increase(covey_log_entries_total{level="error"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has logged an error"
      - alert: CoveyOpenFilesRunningOut
        expr: process_open_fds{job="covey"} > 0.8 * process_max_fds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} nears its limit of open files; raise it, or add a node"
      - alert: CoveyAuthorityExpiring
        expr: covey_authority_expiry_timestamp_seconds - time() < 180 * 86400
        labels: {severity: critical}
        annotations:
          summary: "The CA of {{ $labels.controller }} expires within 180 days; migrate its models to a new controller"
