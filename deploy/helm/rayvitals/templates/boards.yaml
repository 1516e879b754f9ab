{{- if .Values.boards.enabled }}
{{- $boards := dict }}
{{- range $path, $_ := .Files.Glob "built/rayvitals-*.json" }}
{{- $_ := set $boards (base $path | trimSuffix ".json") ($.Files.Get $path) }}
{{- end }}
{{- if not $boards }}
{{- fail "built/ must be the link to the package's built files" }}
{{- end }}
{{- with .Values.boards.rayBoard }}
{{- $_ := set $boards "rayvitals-ray-default" . }}
{{- end }}
{{- range $name, $text := $boards }}
{{- $json := include "rayvitals.reports" (dict "root" $ "text" $text "cluster" "${__data.fields.ray_io_cluster}") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ trimPrefix "rayvitals-" $name }}
  namespace: {{ $.Values.boards.namespace | default $.Release.Namespace }}
  labels:
    {{- include "rayvitals.labels" (dict "root" $ "extra" $.Values.boards.labels) | nindent 4 }}
  annotations: {{ toJson $.Values.boards.annotations }}
data:
  {{ $name }}.json: {{ mustFromJson $json | toJson | quote }}
{{- end }}
{{- end }}
