# Values for NVSentinel's chart, to cordon a node whose GPU has failed. They need config.withdraw.node_condition=true.
# Helm replaces a list whole. Add these entries to your own `policies` and `ruleSets`, or to a copy of the defaults.
global:
  kubernetesObjectMonitor: {enabled: true}
  faultQuarantine: {enabled: true}

kubernetes-object-monitor:
  policies:
    # NVSentinel sets a node condition of this name, so it must differ from ours.
    - name: HipExporterGpuFailed
      enabled: true
      resource: {group: "", version: v1, kind: Node}
      predicate:
        expression: resource.status.conditions.exists(c, c.type == "GPUUnhealthy" && c.status == "True")
      healthEvent:
        componentClass: GPU
        isFatal: true
        message: hip-exporter has failed a GPU. The node condition GPUUnhealthy names it.
        # Not a reset, which could hide a card that computes wrongly.
        recommendedAction: CONTACT_SUPPORT
        errorCode: [HIP_EXPORTER_GPU_FAILED]

fault-quarantine:
  ruleSets:
    - name: hip-exporter
      version: "1"
      enabled: true
      match:
        all:
          - kind: HealthEvent
            expression: event.checkName == 'HipExporterGpuFailed' && event.isFatal == true
      cordon: {shouldCordon: true}
