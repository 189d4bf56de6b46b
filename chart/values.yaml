# The image that your project's Dockerfile builds, with its tag or digest. Required.
image: ""
imagePullSecrets: []
replicas: 2

# The content of warden.yaml. It needs at least `issuers`. The chart adds `listen`, `publish`, `tls`, `policies`,
# `store` and `keys`, and a key given here overrides the chart's, but the ports in `listen` are fixed.
# Give the paths of files in the image from /app.
config:
  agent: /app/agent.ts
  limits:
    drainSeconds: 20

# The text of each policy file, as from --set-file policy.skills=policies/skills.csv. Pods reload it when it changes.
policy:
  skills: ""
  data: ""
  roles: ""
  classifications: ""
# The name of your own ConfigMap of policy files, in place of `policy`.
policyConfigMap: ""

# The names of Secrets that you have made. The chart holds no secret itself.
secrets:
  # Has the key `url`, a PostgreSQL address. Required.
  database: ""
  # Has store.key and card-keys.json. Required.
  keys: ""
  # Has tls.crt, tls.key, and ca.crt with the CAs of clients. Required, unless a sidecar ends TLS.
  tls: ""
  # Each of these is mounted at /etc/warden/secrets/<name>, for ${file:…} and other paths in `config`.
  extra: []

# How long a pod that is stopping still serves, while load balancers stop sending it calls.
preStopSeconds: 5
# How long skills may block the event loop before the pod is restarted.
livenessSeconds: 300

service:
  type: ClusterIP
  annotations: {}
resources:
  requests: { cpu: 250m, memory: 512Mi }
env: []
serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
