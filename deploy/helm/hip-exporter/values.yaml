# Required. rocm, nvidia: probes, driver events and pods, in a privileged Pod that keeps its faults on the node.
# sampling: telemetry only, with no privilege. It runs no probe, and forgets its faults when its Pod ends.
# A profile runs the Containerfile's target of the same name.
profile: ""

image:
  # Required, since no image is published.
  repository: ""
  # The default is <appVersion>-<profile>.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The daemon's settings, as in config.example.yaml. A change rolls the Pods.
# Those with a value win over the profile's, and "" takes one of the profile's away.
config: {}
# With a node condition or a taint in config.withdraw: holds each Pod to those, on its own node.
# It needs Kubernetes 1.30. Without it, any of the Pods could change every node.
admissionPolicy: true
port: 10942
# A Secret with web-config.yml and the files that it names, for TLS or basic auth. Changes need no rollout.
webConfigSecret: ""

# NVIDIA's runtime class. Leave it empty where that runtime is the node's default, and on AMD nodes.
runtimeClassName: ""
# Under DRA: a device class whose devices the Pod claims with admin access, which takes them from nobody.
adminClaim: ""

# Folders on the node. The sampling profile uses none.
hostPaths:
  state: /var/lib/hip-exporter
  socket: /run/hip-exporter
  podResources: /var/lib/kubelet/pod-resources

# Merged over the profile's own, in files/profiles.yaml.
resources: {}

# With neither of these, it runs on every node.
nodeSelector: {}
affinity: {}
# A node that was tainted for a bad GPU still has to be watched. Our own taint is always tolerated.
tolerations:
  - operator: Exists
priorityClassName: ""
maxUnavailable: 10%
podLabels: {}
podAnnotations: {}

# Files that must exist on the node before the exporter starts, each as {folder: /run/nvidia, file: a/b}.
waitFor: []
# These are added as they are: the first two to the exporter's container, and the others to its Pod.
extraEnv: []
extraVolumeMounts: []
extraVolumes: []
extraInitContainers: []
extraContainers: []

monitor:
  # PodMonitor or ServiceMonitor. Each needs the Prometheus Operator.
  kind: none
  labels: {}
  # Merged into the endpoint: scheme, tlsConfig, basicAuth and so on.
  endpoint:
    interval: 30s

prometheusRule:
  enabled: false
  labels: {}
  # Alerts to leave out, such as HipGpuEccDisabled.
  disabled: []
  # Where you serve docs/runbook.md. Each alert's runbook_url is this, with the alert's anchor.
  runbookUrl: ""
  # Also record a vendor's metric names, as in docs/prometheus.md: any of dcgm, amd and amd-prefixed.
  vendorNames: []

dashboards:
  enabled: false
  # What Grafana's sidecar selects.
  labels:
    grafana_dashboard: "1"
  annotations: {}
