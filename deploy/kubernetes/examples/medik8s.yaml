# Has medik8s reboot a node whose GPU has failed, which ends its Pods. It needs config.withdraw.node_condition=true.
# If a NodeHealthCheck already selects these nodes, add the last condition to that one: two must not overlap.
# Only the exporter can end the condition, so its Pod must tolerate the remediator's taints, as it does by default.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: gpu-nodes
spec:
  selector:
    matchLabels:
      nvidia.com/gpu.present: "true"  # on AMD: feature.node.kubernetes.io/amd-gpu
  minHealthy: 80%
  unhealthyConditions:
    # This list replaces the default, which is these two.
    - {type: Ready, status: "False", duration: 300s}
    - {type: Ready, status: Unknown, duration: 300s}
    - {type: GPUUnhealthy, status: "True", duration: 60s}
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    namespace: self-node-remediation  # wherever that operator is installed
