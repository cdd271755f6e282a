# Every setting, at its default. hip-exporter needs no file: keep only the keys that you change.
#
#   hip-exporter --config.file=config.yaml --config.check    # validate it
#   hip-exporter --config.file=config.yaml                   # run; SIGHUP reads it again
#
# Each key has a flag, and the flag wins: web.listen_address is --web.listen-address.
# Durations are 500ms, 15s, 1h30m or 7d. A key with no value has its default, and a list replaces its default.
# Made by `make docs` from hip_exporter/config/settings.py.

web:
  # Where to serve HTTP. With no host, every interface, on IPv4 and IPv6. A change needs a restart.
  listen_address: ":10942"
  config:
    # A file in the exporter-toolkit format that turns on TLS or basic auth.
    file:

sample:
  # How often to read the sensors. Readings last three intervals. From 1ms to 1h.
  interval: 15s
  # How long one GPU may take to answer. From 1ms to 1h.
  timeout: 5s

gpus:
  # How many GPUs this node should have. With no value, the most seen so far.
  expected:
  # PCI addresses of GPUs to leave alone.
  exclude: []

probe:
  # Probe an idle GPU, also one beside steady tenants, any whose memory allows it, or none. One of idle, steady,
  # always, never.
  when: idle
  # How often to run the quick checks. The first run is at start. From 1ms to 30d.
  interval: 5m
  # How often to run the standard level; 0 is never. From 0 to 1y.
  standard_interval: 1h
  # How often to run the deep level; 0 is never. From 0 to 1y. With no value, 1d where a scheduler can be asked,
  # else never.
  deep_interval:
  # The share of a tenant's time that probes beside it may take. Once set, it also overrides a probe.interval
  # that is too short for it. From 0.001% to 100%. With no value, 0.05%.
  budget:
  # How long a probe may take before it counts as hung. From 1ms to 1h.
  timeout: 30s
  # How long a GPU must have had no tenant to count as idle. From 0 to 1d.
  idle_for: 30s
  # How long tenants must stay unchanged to count as steady. From 0 to 1d.
  steady_for: 5m
  # Command names of processes that do not make a GPU busy, such as compositors and monitors.
  ignore_processes:
    - "Xorg"
    - "Xwayland"
    - "gnome-shell"
    - "kwin_wayland"
    - "kwin_x11"
    - "rdcd"
    - "gpuagent"
    - "nv-hostengine"
    - "dcgm-exporter"

health:
  # Rules that make no finding.
  disabled_rules: []
  # What a rule's finding makes of a GPU, as in slowed: failed.
  severity: {}
  # How long GPUs stay unknown while their driver is not loaded. From 0 to 30d.
  driver_grace: 15m
  # How long a wrong answer that did not repeat degrades a GPU. From 0 to 1y.
  mismatch_hold: 7d
  # How long a new uncorrectable error fails a GPU. From 0 to 1y.
  uncorrectable_hold: 1d
  # How far below a sensor's critical temperature counts as overheated.
  overheated_margin_celsius: 0.0
  # How long a GPU must stay overheated to be degraded. From 0 to 1d.
  overheated_for: 1m
  # How long a busy GPU must stay slowed to be degraded. From 0 to 1d.
  slowed_for: 5m
  # How long a link must stay narrow or down to degrade a GPU. From 0 to 1d.
  link_for: 1m
  # How much VRAM that no process owns counts as stranded.
  stranded_vram_bytes: 2GiB
  # How long VRAM must stay stranded to degrade a GPU. From 0 to 30d.
  stranded_vram_for: 10m

attribution:
  # The kubelet's pod-resources socket, to name the pods on each GPU.
  kubelet_socket:
  # Where Slurm's prolog writes which job holds each GPU.
  slurm_job_directory:
  # Glob patterns of pods that claim GPUs only to monitor them, and so are no tenants.
  ignore_pods:
    - "*/*dcgm-exporter-?????"
    - "*/nvidia-dcgm-?????"
    - "*/nvidia-dcgm-dra-?????"
    - "*/nvidia-dcgm-exporter-dra-?????"
    - "*/nvidia-dra-validator-?????"
    - "kube-amd-gpu/*-metrics-exporter-?????"

withdraw:
  # Where to tell AMD's device plugin of failed GPUs. With true, /var/lib/amd-metrics-
  # exporter/amdgpu_device_metrics_exporter_grpc.socket. A change needs a restart.
  amd_socket:
  # The node condition to set while a GPU has failed. With true, GPUUnhealthy. A change needs a restart.
  node_condition:
  # The taint to put on the node while a GPU has failed. With true, hip-exporter/gpu-failed. A change needs a
  # restart.
  taint:
  # The taint to put on a failed GPU's DRA device. With true, hip-exporter/gpu-failed. A change needs a restart.
  device_taint:
  # The largest share of the GPU nodes to taint. One node may always be. From 0% to 100%.
  max_share: 20%
  # This node's name in Kubernetes. A change needs a restart. With no value, $NODE_NAME.
  node_name:
  # The rules that withdraw a GPU, when their finding is failed. With no value, every rule.
  rules:
  # Whether to only say what would be withdrawn.
  dry_run: false

metrics:
  # Whether to export series for each GPU-to-GPU link.
  per_link: false

path:
  # Where the host's sysfs is mounted. A change needs a restart.
  sysfs: /sys
  # Where the host's procfs is mounted. A change needs a restart.
  procfs: /proc
  # The kernel log, for driver events. A change needs a restart.
  kernel_log: /dev/kmsg
  # The kubelet's links to container logs, whose names give each container's pod. A change needs a restart.
  container_logs: /var/log/containers
  # The folder with the Pod's token and ca.crt. A change needs a restart.
  service_account: /var/run/secrets/kubernetes.io/serviceaccount
  # The directory for latched faults and their evidence. A change needs a restart. With no value,
  # $STATE_DIRECTORY, else ~/.local/state/hip-exporter.
  state:
  # The directory for compiled kernels. A change needs a restart. With no value, $CACHE_DIRECTORY, else
  # ~/.cache/hip-exporter.
  cache:
  # The socket by which commands reach the daemon. A change needs a restart. With no value, control.sock in
  # $RUNTIME_DIRECTORY, else in the state directory.
  control_socket:

log:
  # The least severe level to log. One of debug, info, warning, error.
  level: info
  # With auto, console lines on a terminal and JSON elsewhere. One of auto, console, json. A change needs a
  # restart.
  format: auto
