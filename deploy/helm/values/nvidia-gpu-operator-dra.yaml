# Beside NVIDIA's GPU Operator 26.7 or later, with its DRA driver (a GPUCluster). See docs/kubernetes.md.
profile: nvidia

# There is no toolkit. The DRA driver brings NVML with the claim, and the Pod waits for that.
adminClaim: gpu.nvidia.com

# The operator changes this label to make the holders of claims let go, before it reloads the driver.
nodeSelector:
  nvidia.com/gpu.deploy.dra-validator: "true"
