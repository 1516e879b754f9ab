{{- if .Values.rules.enabled }}
{{- $built := .Files.Get "built/rules.yml" | required "built/ must be the link to the package's built files" | fromYaml }}
{{- range $built.groups }}
{{- range .rules }}
{{- /* That one alert has its pod's namespace already. */}}
{{- if and .alert (ne .alert "RayContainerOOMKilled") }}
{{- $_ := set .labels "namespace" ($.Values.rules.alertNamespace | default $.Release.Namespace) }}
{{- end }}
{{- with .annotations }}
{{- if .report_url }}
{{- $link := dict "root" $ "text" .report_url "cluster" "{{ $labels.ray_io_cluster }}" }}
{{- $_ := set . "report_url" (include "rayvitals.reports" $link) }}
{{- end }}
{{- $board := trimPrefix "http://localhost:3000" .dashboard_url }}
{{- $_ := set . "dashboard_url" (print (trimSuffix "/" $.Values.rules.grafanaUrl) $board) }}
{{- $_ := set . "runbook_url" (print (trimSuffix "/" $.Values.rules.runbookUrl) (trimPrefix "docs" .runbook_url)) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "rayvitals.labels" (dict "root" . "extra" .Values.labels) | nindent 4 }}
spec:
  {{- toYaml $built | nindent 2 }}
{{- end }}
