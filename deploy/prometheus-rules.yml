# For a scrape job named edge-monitor. Check changes with `promtool check rules`.
groups:
  - name: edge-monitor-machines
    rules:
      - alert: ComponentCritical
        expr: edge_monitor_severity == 3 and edge_monitor_handled == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.asset }} {{ $labels.component }} is critical, and nobody has acknowledged it"
      - alert: ComponentWarning
        expr: edge_monitor_severity == 2 and edge_monitor_handled == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.asset }} {{ $labels.component }} has a warning that nobody has acknowledged"
  - name: edge-monitor-daemon
    rules:
      - alert: EdgeMonitorDown
        expr: up{job="edge-monitor"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its machines are not watched"
      - alert: EdgeMonitorHasNoBroker
        expr: edge_monitor_broker_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its broker"
      - alert: EdgeMonitorCannotPublish
        expr: min_over_time(edge_monitor_outbox_messages[5m]) > 0 and delta(edge_monitor_outbox_messages[5m]) >= 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.instance }} are waiting for the broker"
      - alert: EdgeMonitorHasProblems
        expr: edge_monitor_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is working around a problem; /healthz names it"
      - alert: EdgeMonitorDropsSamples
        expr: sum by (instance, reason) (rate(edge_monitor_dropped_total{reason!="duplicate"}[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps dropping messages as {{ $labels.reason }}"
