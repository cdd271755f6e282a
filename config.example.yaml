# Every setting, at its default. hip-exporter needs no file: keep only the keys that you change.
#
#   hip-exporter --config.file=config.yaml --config.check    # validate it
#   hip-exporter --config.file=config.yaml                   # run; SIGHUP reads it again
#
# Each key has a flag, and the flag wins: web.listen_address is --web.listen-address.
# Durations are 500ms, 15s, 1h30m or 7d; a bare number is seconds. A key with no value has its default.

web:
  # With no host, every interface. A change needs a restart.
  listen_address: ":10942"
  config:
    # TLS and basic auth, in the exporter-toolkit's format. See docs/http.md.
    file:

sample:
  # How often the sensors are read. A scrape never reads them; readings expire after three intervals.
  interval: 15s
  # How long one GPU may take to answer.
  timeout: 5s

gpus:
  # How many GPUs this node should have. With no value, the most seen so far.
  expected:
  # PCI addresses of GPUs to leave alone, such as ["0000:05:00.0"].
  exclude: []

probe:
  # idle:   only on a GPU that no process or scheduler holds
  # steady: also beside tenants whose memory has not changed for steady_for (quick checks only)
  # always: whenever memory allows
  # never:  sample only
  when: idle
  # How often the quick checks run. The first run is at start.
  interval: 5m
  # How often the standard level runs, which also measures bandwidth. 0 is never.
  standard_interval: 1h
  deep_interval:
  budget: 0.05%
  # A probe that takes longer counts as hung.
  timeout: 30s
  # How long a GPU must have had no tenant to count as idle.
  idle_for: 30s
  # How long tenants must stay unchanged to count as steady.
  steady_for: 5m
  # Processes that do not make a GPU busy, named as in /proc/PID/comm. A list here replaces this one; [] is none.
  ignore_processes: [Xorg, Xwayland, gnome-shell, kwin_wayland, kwin_x11, rdcd, gpuagent, nv-hostengine, dcgm-exporter]

health:
  # Rules that make no finding, such as [narrow_link]. See docs/health.md.
  disabled_rules: []
  # What a rule's finding makes of a GPU, where you want it changed, such as {slowed: failed}.
  severity: {}
  # How long GPUs are unknown, and not failed, while their driver is loading or being upgraded.
  driver_grace: 15m
  # How long a wrong answer that did not repeat keeps a GPU degraded.
  mismatch_hold: 7d
  # How long a new uncorrectable error keeps a GPU failed.
  uncorrectable_hold: 1d
  # A GPU is overheated once a sensor has been this near its critical temperature for this long.
  overheated_margin_celsius: 0
  overheated_for: 1m
  # How long a busy GPU must be held far below its clock.
  slowed_for: 5m
  # How long a link must stay narrow or down.
  link_for: 1m
  # VRAM is stranded once this much of it has had no owner for this long.
  stranded_vram_bytes: 2GiB
  stranded_vram_for: 10m

attribution:
  # Names the pods on each GPU. Usually /var/lib/kubelet/pod-resources/kubelet.sock.
  kubelet_socket:
  # Where Slurm's prolog writes which job holds each GPU.
  slurm_job_directory:
  # Pods that claim GPUs only to monitor them, as NAMESPACE/NAME with * and ?. A list here replaces this one.
  ignore_pods:
    - "*/*dcgm-exporter-?????"
    - "*/nvidia-dcgm-?????"
    - "*/nvidia-dcgm-dra-?????"
    - "*/nvidia-dcgm-exporter-dra-?????"
    - "*/nvidia-dra-validator-?????"
    - "kube-amd-gpu/*-metrics-exporter-?????"

# Keeps new Pods off a failed GPU. See docs/withdrawal.md. A change to the first three needs a restart.
withdraw:
  # true, or a path: serves the health socket that AMD's device plugin polls.
  amd_socket:
  # true, or a type such as GPUUnhealthy: sets that Kubernetes node condition while a GPU has failed.
  node_condition:
  taint:
  device_taint:
  max_share: 20%
  # With no value, $NODE_NAME.
  node_name:
  # A finding withdraws its GPU if its rule is here and its verdict is failed.
  rules:
    - missing
    - driver_not_bound
    - wrong_answer
    - hang
    - crash
    - stuck_probe
    - uncorrectable_error
    - reset_required
    - driver_fault
    - fabric_down
  # Only says what would be withdrawn.
  dry_run: false

metrics:
  # Adds series for each NVLink or XGMI link.
  per_link: false

# A change to a path needs a restart.
path:
  # In a container, where the host's are mounted.
  sysfs: /sys
  procfs: /proc
  # For GPU resets, ring timeouts and page faults.
  kernel_log: /dev/kmsg
  # The names of the kubelet's links here tell which pod a container is in.
  container_logs: /var/log/containers
  # The Pod's token and ca.crt, for withdraw.node_condition.
  service_account: /var/run/secrets/kubernetes.io/serviceaccount
  # Latched faults and their evidence. With no value, $STATE_DIRECTORY, else ~/.local/state/hip-exporter.
  state:
  # Compiled kernels. With no value, $CACHE_DIRECTORY, else ~/.cache/hip-exporter.
  cache:
  # With no value, control.sock in $RUNTIME_DIRECTORY, else in the state directory.
  control_socket:

log:
  # debug, info, warning or error.
  level: info
  # auto is console on a terminal, and json elsewhere. A change needs a restart.
  format: auto
