# Beside NVIDIA's GPU Operator 26.7 or later, with its device plugin. See docs/kubernetes.md.
profile: nvidia
runtimeClassName: nvidia

# The operator changes this label to make us let go of the driver, before an upgrade or a new MIG layout.
nodeSelector:
  nvidia.com/gpu.deploy.client: "true"

# Nodes for virtual machines have that label too, but no toolkit, and no validator to write the file below.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: nvidia.com/gpu.deploy.sandbox-validator, operator: DoesNotExist}

# A container that starts before the driver and the toolkit never gets NVML.
waitFor:
  - {folder: /run/nvidia, file: validations/toolkit-ready}
