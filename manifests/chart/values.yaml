image:
  # No image is published: build one from the Dockerfile, push it, and name it here.
  repository: accelscout
  tag: ""  # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# true: the pod mounts the host's root and uses its drivers and tools.
# false: the pod has no host access, and labels from sysfs alone.
privileged: true

labelPrefix: accelscout.io
interval: 60  # seconds between scans
probeTimeout: 30  # seconds for each vendor
logFormat: text  # or json
port: 9838  # metrics and health

# Other systems' labels to write as well: moai or moai-2026, gfd, gpustack. The admission policy widens to match.
compat: []
# Devices to hide: families, PCI ids or addresses.
exclude: []
# The contents of a presets file, such as {families: {nvidia-h20: {tier: large}}}.
presets: {}

# Publish through Node Feature Discovery's local source instead of the API. Needs `privileged`.
featuresFile:
  enabled: false
  hostFolder: /etc/kubernetes/node-feature-discovery/features.d

extraArgs: []
extraEnv: []

# See docs/performance.md. The limit leaves room for vendor tools, which run in the same container.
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
securityContext: {}  # replaces the one that `privileged` chooses

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true

# Confines each pod to its own Node and keys. Needs Kubernetes 1.30.
admissionPolicy:
  enabled: true

# Removes the labels and annotations after `helm uninstall`.
cleanup:
  enabled: true
  tolerations:
    - operator: Exists

# These two need the Prometheus Operator's CRDs.
podMonitor:
  enabled: false
  interval: 60s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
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
