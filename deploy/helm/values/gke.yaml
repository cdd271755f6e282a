# On GKE Standard, with the NVIDIA driver that GKE installs. See docs/kubernetes.md.
profile: nvidia

affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: cloud.google.com/gke-accelerator, operator: Exists}

# GKE mounts the driver's libraries only into containers that are allocated a GPU.
extraVolumes:
  - name: nvidia-driver
    hostPath: {path: /home/kubernetes/bin/nvidia, type: DirectoryOrCreate}
extraVolumeMounts:
  - {name: nvidia-driver, mountPath: /usr/local/nvidia, readOnly: true}
extraEnv:
  - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}

# A container gets the device files that exist when it starts, and the driver is installed after the boot.
waitFor:
  - {folder: /home/kubernetes/bin/nvidia, file: lib64/libnvidia-ml.so.1}
  - {folder: /dev, file: nvidiactl}
  - {folder: /dev, file: nvidia-uvm}
