"""The dashboard, /metrics and /healthz."""
