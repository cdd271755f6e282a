# What each profile sets where values.yaml's `config` and `resources` are silent.
sampling:
  config:
    probe:
      when: never
    health:
      # Other Pods' processes are hidden from this one, so their VRAM would seem to have no owner.
      disabled_rules: [stranded_vram]
  # The daemon and a sampler take about 50Mi, and `status` needs room beside them.
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}
rocm: &probing
  config:
    attribution:
      kubelet_socket: /var/lib/kubelet/pod-resources/kubelet.sock
  # The request adds one probe, which peaks at about 250Mi as it compiles. The limit fits a `check` of 8 GPUs.
  resources:
    requests: {cpu: 50m, memory: 320Mi}
    limits: {memory: 3Gi}
nvidia: *probing
