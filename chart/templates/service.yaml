apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "warden.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "warden.selector" . | nindent 4 }}
  ports:
    {{- if include "warden.hasSidecar" . }}
    # The mesh must read these requests. On a port that it passed through as TCP, callers could name themselves.
    - { name: http, port: 8443, targetPort: https, appProtocol: http }
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc }
    {{- else }}
    - { name: https, port: 8443, targetPort: https, appProtocol: tls }
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: tls }
    {{- end }}
    {{- with include "warden.consolePort" . }}
    - { name: console, port: {{ . }}, targetPort: console, appProtocol: tls }
    {{- end }}
