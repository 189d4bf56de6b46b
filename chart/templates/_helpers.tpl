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
{{ if eq (dig "identity" "forwardedBy" "" .Values.config | toString | lower) "sidecar" }}true{{ end }}
{{- end }}

{{/* The console's port, or empty if there is no console. */}}
{{- define "warden.consolePort" -}}
{{- with .Values.config.console }}
{{- $listen := toString .listen }}
{{- if not (regexMatch `^(0\.0\.0\.0|\[::\]):[0-9]+$` $listen) }}
{{- fail "config.console.listen must be 0.0.0.0:<port>, so that the Service reaches it" }}
{{- end }}
{{- regexFind "[0-9]+$" $listen }}
{{- end }}
{{- end }}

{{/* warden.yaml: the chart's settings, with `config` laid over them. */}}
{{- define "warden.config" -}}
{{- range $name, $port := dict "grpc" "50051" "https" "8443" }}
{{- $listen := dig "listen" $name "" $.Values.config | toString }}
{{- if and $listen (not (has $listen (list (print "0.0.0.0:" $port) (print "[::]:" $port)))) }}
{{- fail (printf "Leave config.listen.%s out: the probes and the Service need 0.0.0.0:%s" $name $port) }}
{{- end }}
{{- end }}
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
