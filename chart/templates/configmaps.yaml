apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "warden.labels" . | nindent 4 }}
data:
  warden.yaml: |
    {{- include "warden.config" . | nindent 4 }}
{{- if not .Values.policyConfigMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-policy
  labels: {{- include "warden.labels" . | nindent 4 }}
data:
  {{- range $name, $text := .Values.policy }}
  {{- /* A file that was forgotten must not count as an empty one: it may hold the denies. */}}
  {{ $name }}.csv: {{ required (printf "Set policy.%s to that file's text, or set policyConfigMap" $name) $text | toJson }}
  {{- end }}
{{- end }}
