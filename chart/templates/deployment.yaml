{{- $hasSidecar := include "warden.hasSidecar" . }}
{{- $scheme := ternary "HTTPS" "HTTP" (empty $hasSidecar) }}
{{- $drainSeconds := dig "limits" "drainSeconds" 20 .Values.config }}
{{- if not (regexMatch "^[0-9.]+$" (toString $drainSeconds)) }}
{{- fail "config.limits.drainSeconds must be a number, because the grace period is computed from it" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "warden.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "warden.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "warden.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # The configuration is read only at start, so a change must replace the pods.
        checksum/config: {{ include "warden.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # The pause before the signal, the drain, and 10 s to hand the tasks over.
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds (ceil $drainSeconds) 10 }}
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "warden.selector" . | nindent 14 }}
      containers:
        - name: warden
          image: {{ required "Set image to the image of your agent" .Values.image | quote }}
          args: [serve, --config, /etc/warden/config/warden.yaml]
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ required "Set secrets.database to a Secret with the key url" .Values.secrets.database | quote }}
                  key: url
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - { name: https, containerPort: 8443 }
            - { name: grpc, containerPort: 50051 }
            {{- with include "warden.consolePort" . }}
            - { name: console, containerPort: {{ . }} }
            {{- end }}
          # The first start of a new release migrates the store before it listens.
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: {{ $scheme }} }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: {{ $scheme }} }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ add1 (div .Values.livenessSeconds 10) }}
          lifecycle:
            preStop:
              exec: { command: [sleep, {{ quote .Values.preStopSeconds }}] }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # No mount uses subPath, which would stop a changed policy or a renewed certificate from arriving.
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /etc/warden/config, readOnly: true }
            - { name: policies, mountPath: /etc/warden/policies, readOnly: true }
            - { name: keys, mountPath: /etc/warden/keys, readOnly: true }
            {{- if or .Values.secrets.tls (not $hasSidecar) }}
            - { name: tls, mountPath: /etc/warden/tls, readOnly: true }
            {{- end }}
            {{- range $index, $name := .Values.secrets.extra }}
            - { name: secret-{{ $index }}, mountPath: /etc/warden/secrets/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: config
          configMap: { name: {{ .Release.Name }}-config }
        - name: policies
          configMap: { name: {{ .Values.policyConfigMap | default (printf "%s-policy" .Release.Name) | quote }} }
        # The mode 288 is 0440 in octal: the server's group may read.
        - name: keys
          secret:
            secretName: {{ required "Set secrets.keys to a Secret with store.key and card-keys.json" .Values.secrets.keys | quote }}
            defaultMode: 288
        {{- if or .Values.secrets.tls (not $hasSidecar) }}
        - name: tls
          secret:
            secretName: {{ required "Set secrets.tls to a Secret with tls.crt, tls.key and ca.crt" .Values.secrets.tls | quote }}
            defaultMode: 288
        {{- end }}
        {{- range $index, $name := .Values.secrets.extra }}
        - name: secret-{{ $index }}
          secret: { secretName: {{ quote $name }}, defaultMode: 288 }
        {{- end }}
