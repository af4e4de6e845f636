{{- $metrics := .Values.metrics }}
{{- range $part := list "serviceMonitor" "prometheusRule" "dashboard" }}
{{- if and (dig $part "enabled" false $metrics) (not $metrics.enabled) }}
{{- fail (printf "metrics.%s.enabled needs metrics.enabled, without which the manager serves no metrics" $part) }}
{{- end }}
{{- end }}

{{- if ($metrics.serviceMonitor).enabled }}
---
apiVersion: v1
kind: Service
{{ include "sandbox-identity.metadata" (list . "sandbox-identity-metrics" "Namespaced" (dict "app.kubernetes.io/component" "metrics")) }}
spec:
  clusterIP: None
  selector:
    {{- include "sandbox-identity.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8082, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "sandbox-identity.metadata" (list . "sandbox-identity" "Namespaced" $metrics.serviceMonitor.labels) }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: sandbox-identity, app.kubernetes.io/component: metrics}
  endpoints:
  - port: metrics
    {{- with $metrics.serviceMonitor.interval }}
    interval: {{ . }}
    {{- end }}
{{- end }}

{{- if ($metrics.prometheusRule).enabled }}
{{- $values := $metrics.prometheusRule }}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $unknown := $values.disabled | default list }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- if has $rule.alert $unknown }}
{{- $unknown = without $unknown $rule.alert }}
{{- else }}
{{- $_ := set $rule.annotations (ternary "runbook" "runbook_url" (empty $values.runbookURL)) (printf "%s#%s" ($values.runbookURL | default "docs/operations.md") (lower $rule.alert)) }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "metrics.prometheusRule.disabled names %s, which is no alert: docs/operations.md lists them" (first .)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "sandbox-identity.metadata" (list . "sandbox-identity" "Namespaced" $values.labels) }}
spec:
  groups:
  {{- list (set $group "rules" $rules) | toYaml | nindent 2 }}
{{- end }}

{{- if ($metrics.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "sandbox-identity.metadata" (list . "sandbox-identity-dashboard" "Namespaced" $metrics.dashboard.labels) }}
data:
  sandbox-identity.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
