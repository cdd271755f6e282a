# Burns in one node, and leaves its record for `hip-exporter compare` as the Pod's log. Replace NODE with the
# node's name: docs/commands.md has the loop. On NVIDIA, use the -nvidia image and nvidia.com/gpu.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: gpu-acceptance-
spec:
  # A node that is tested until it passes has not passed.
  backoffLimit: 0
  template:
    metadata:
      labels: {app: gpu-acceptance}
    spec:
      # This passes the scheduler by, so the node may stay cordoned. If it lacks free GPUs, the Pod fails at once.
      nodeName: NODE
      restartPolicy: Never
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      hostPID: true
      containers:
        - name: check
          image: registry.example/hip-exporter:0.3.0-rocm
          # A Pod's log mixes both streams, so progress and errors go where `kubectl describe` shows them.
          command: [sh, -c, 'exec hip-exporter "$@" 2>/tmp/termination-log', sh]
          args: [check, --duration=30m, --peers, --gpus.expected=8, --json]
          terminationMessagePath: /tmp/termination-log
          securityContext:
            # To read the kernel log.
            privileged: true
            runAsUser: 0
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: CACHE_DIRECTORY, value: /tmp/cache}
            - {name: HOME, value: /tmp}
          volumeMounts:
            - {name: hip-exporter, mountPath: /run/hip-exporter, readOnly: true}
          resources:
            limits:
              # All of the node's, which keeps other Pods off them.
              amd.com/gpu: 8
      volumes:
        # The daemon's socket, if there is a daemon: its findings count, and it remembers a fault.
        - name: hip-exporter
          hostPath: {path: /run/hip-exporter, type: DirectoryOrCreate}
