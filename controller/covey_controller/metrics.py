"""What the process counts as it works. docs/operations.md describes each."""

from prometheus_client import Counter, Gauge, Histogram, metrics

metrics.disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)

CALLS = Counter("covey_rpcs", "Calls that have ended", ["rpc", "code"])
CALL_SECONDS = Histogram("covey_rpc_seconds", "Time of calls with one reply", ["rpc"], buckets=_SECONDS)
REFUSALS = Counter("covey_rpcs_refused", "Calls turned away by a caller's limit", ["rpc"])
HOOK_COMMITS = Counter("covey_hook_commits", "Hooks' commits that were stored")
COMMIT_SECONDS = Histogram("covey_commit_seconds", "Time of each MongoDB transaction", buckets=_SECONDS)
WRITES = Counter("covey_commit_writes", "Documents that those transactions wrote")
LOG_BYTES = Counter("covey_agent_log_bytes", "Bytes of log lines that agents sent")
LOOP_LAG = Histogram("covey_loop_lag_seconds", "How late the event loop runs a timer", buckets=_SECONDS)
COMPLAINTS = Counter("covey_log_entries", "Entries in the process's own log", ["level"])
AUTHORITY_EXPIRY = Gauge("covey_authority_expiry_timestamp_seconds", "When the CA's certificate expires")
