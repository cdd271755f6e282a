# A Job that starts only once its own GPUs have passed. On NVIDIA, use the -nvidia image and nvidia.com/gpu.
apiVersion: batch/v1
kind: Job
metadata:
  name: checked-job
spec:
  backoffLimit: 3
  template:
    spec:
      # A failed check then makes a new Pod, which the scheduler places afresh.
      restartPolicy: Never
      initContainers:
        - name: check-gpus
          image: registry.example/hip-exporter:0.3.0-rocm
          command:
            - sh
            - -c
            - |
              # /sys lists the whole node's GPUs, and /dev only those of this Pod.
              devices=$(ls /dev/nvidia[0-9]* 2>/dev/null || ls /dev/dri/renderD*) || exit 2
              exec hip-exporter check --level standard $(printf -- '--gpu=%s ' $devices)
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Or another user, with the node's render group among the Pod's supplementalGroups.
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - {name: CACHE_DIRECTORY, value: /tmp/cache}
            - {name: HOME, value: /tmp}
          volumeMounts:
            - {name: hip-exporter, mountPath: /run/hip-exporter, readOnly: true}
          resources:
            limits:
              # As many as the job takes: the kubelet then hands the job these same GPUs.
              amd.com/gpu: 1
      containers:
        - name: job
          image: registry.example/your-job
          resources:
            limits:
              amd.com/gpu: 1
      volumes:
        # The daemon's socket, through which it gets the results, and so remembers a fault and withdraws the GPU.
        # The socket also takes `clear` and `pause`: never mount it in the job's own containers. Pod Security
        # allows a hostPath only at the level `privileged`. Without this volume, the check still gates the job.
        - name: hip-exporter
          hostPath: {path: /run/hip-exporter, type: DirectoryOrCreate}
