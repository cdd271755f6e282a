# Beside AMD's GPU Operator. See docs/kubernetes.md.
profile: rocm

nodeSelector:
  feature.node.kubernetes.io/amd-gpu: "true"

# The operator empties a node with amd-dcm=up:NoExecute before it repartitions, and we must leave too.
# A node that is only closed to new Pods, as by amd-gpu-unhealthy, still has to be watched.
tolerations:
  - {operator: Exists, effect: NoSchedule}
