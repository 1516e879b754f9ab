{{/* Points the report links in .text at the user's Ray. .cluster is how that text names the cluster. */}}
{{- define "rayvitals.reports" -}}
{{- $base := .root.Values.rayDashboardUrl | trimSuffix "/" | replace "{cluster}" .cluster -}}
{{- replace "http://localhost:8265/#/" (print $base "/#/") .text -}}
{{- end -}}
