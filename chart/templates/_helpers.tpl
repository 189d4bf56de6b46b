{{- define "warden.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "warden.labels" -}}
{{ include "warden.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not empty if a mesh ends TLS in the pod, so that the server listens without it. */}}
{{- define "warden.hasSidecar" -}}
{{ if eq (dig "identity" "forwardedBy" "" .Values.config | toString) "sidecar" }}true{{ end }}
{{- end }}

{{/* warden.yaml: the chart's settings, with `config` laid over them. */}}
{{- define "warden.config" -}}
{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $own := dict
  "listen" (dict "grpc" "0.0.0.0:50051" "https" "0.0.0.0:8443")
  "publish" (dict "grpc" (printf "%s:50051" $host) "https" (printf "%s:8443" $host))
  "policies" "/etc/warden/policies"
  "store" "${DATABASE_URL}"
  "keys" "/etc/warden/keys" }}
{{- if include "warden.hasSidecar" . }}
{{- /* The Service then speaks no TLS, so its name is not an address for the card. */}}
{{- $_ := required "Set config.publish to the addresses that callers dial" .Values.config.publish }}
{{- else }}
{{- $tls := dict "cert" "/etc/warden/tls/tls.crt" "key" "/etc/warden/tls/tls.key" }}
{{- if ne (dig "identity" "require" "" .Values.config) "token" }}
{{- $_ := set $tls "clientCa" "/etc/warden/tls/ca.crt" }}
{{- end }}
{{- $_ := set $own "tls" $tls }}
{{- end }}
{{- mergeOverwrite $own (deepCopy .Values.config) | toYaml }}
{{- end }}
