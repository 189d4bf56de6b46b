apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "warden.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "warden.selector" . | nindent 4 }}
  {{- /* A mesh must read the requests to name their caller. Otherwise TLS passes through untouched. */}}
  {{- $plain := include "warden.hasSidecar" . }}
  ports:
    - { name: https, port: 8443, targetPort: https, appProtocol: {{ if $plain }}http{{ else }}tls{{ end }} }
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ if $plain }}grpc{{ else }}tls{{ end }} }
