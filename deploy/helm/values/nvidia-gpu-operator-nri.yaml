# After nvidia-gpu-operator.yaml, where the operator has cdi.nriPluginEnabled. See docs/kubernetes.md.

# In this mode there is no runtime class, and the toolkit brings the driver to a container that asks.
runtimeClassName: ""
podAnnotations:
  nvidia.cdi.k8s.io/container.hip-exporter: management.nvidia.com/gpu=all
