# The values of release 0.1, which an upgrade with --reuse-values keeps.
image:
  repository: accelscout
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""
privileged: true
labelPrefix: accelscout.io
interval: 60
probeTimeout: 30
logFormat: text
port: 9838
compat: []
exclude: []
presets: {}
featuresFile:
  enabled: false
  hostFolder: /etc/kubernetes/node-feature-discovery/features.d
extraArgs: []
extraEnv: []
resources:
  requests: {cpu: 5m, memory: 64Mi}
  limits: {memory: 512Mi}
priorityClassName: system-node-critical
runtimeClassName: ""
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
podAnnotations: {}
podLabels: {}
podSecurityContext: {}
securityContext: {}
serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true
admissionPolicy:
  enabled: true
cleanup:
  enabled: true
  tolerations:
    - operator: Exists
podMonitor:
  enabled: false
  interval: 60s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
creator:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
