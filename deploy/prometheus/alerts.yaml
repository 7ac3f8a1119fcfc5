# Prometheus rules for "kubectl reqpath monitor --listen". List this file under
# rule_files. After a change, "make rules" copies it into the operator's overlay.
#
# The alerts on findings have no "for": the monitor has already confirmed each
# one, and holds it until it has ended.
groups:
- name: reqpath
  rules:
  - alert: KubeRequestPathFailing
    expr: reqpath_finding{status="fail"}
    labels: {severity: critical}
    annotations:
      summary: >-
        {{ $labels.context }}: stage {{ $labels.stage }} fails ({{ $labels.check }});
        {{ with $labels.culprit }}the culprit is {{ . }}{{ else }}the candidates are {{ or $labels.candidates "unknown" }}{{ end }}
      description: &description >-
        The monitor's log has the evidence, the next commands and the saved run.
        For a new report, run "kubectl reqpath diagnose" against this cluster.
      runbook_url: &runbook https://github.com/reqpath/kubectl-reqpath/blob/main/docs/checks.md#{{ $labels.check }}

  - alert: KubeRequestPathSlow
    expr: reqpath_finding{status="slow"}
    labels: {severity: warning}
    annotations:
      summary: >-
        {{ $labels.context }}: stage {{ $labels.stage }} is slow ({{ $labels.check }});
        {{ with $labels.culprit }}the culprit is {{ . }}{{ else }}the candidates are {{ or $labels.candidates "unknown" }}{{ end }}
      description: *description
      runbook_url: *runbook

  - alert: KubeRequestPathWarning
    expr: reqpath_finding{status="warn"}
    for: 1h
    labels: {severity: info}
    annotations:
      summary: >-
        {{ $labels.context }}: stage {{ $labels.stage }} has a warning ({{ $labels.check }});
        {{ with $labels.culprit }}the culprit is {{ . }}{{ else }}the candidates are {{ or $labels.candidates "unknown" }}{{ end }}
      description: *description
      runbook_url: *runbook

  # Two minutes are twice the longest cycle at the default --timeout.
  - alert: ReqpathMonitorStalled
    expr: time() - reqpath_last_cycle_timestamp_seconds > 2 * reqpath_interval_seconds + 120
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.context }}: the monitor finishes no cycles, so its findings are out of date"
      runbook_url: &monitor https://github.com/reqpath/kubectl-reqpath/blob/main/docs/monitor.md#when-the-monitor-is-silent

  - alert: ReqpathMonitorAbsent
    expr: absent(reqpath_last_cycle_timestamp_seconds)
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: No monitor is being scraped, so a slow or failing request path would raise no alert
      runbook_url: *monitor
