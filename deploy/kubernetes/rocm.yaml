# Written by render.sh from the Helm chart.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hip-exporter
  namespace: "hip-exporter"
  labels:
    app.kubernetes.io/instance: hip-exporter
    app.kubernetes.io/name: hip-exporter
data:
  config.yaml: |
    attribution:
      kubelet_socket: /var/lib/kubelet/pod-resources/kubelet.sock
    web:
      listen_address: :10942
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hip-exporter
  namespace: "hip-exporter"
  labels:
    app.kubernetes.io/instance: hip-exporter
    app.kubernetes.io/name: hip-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: hip-exporter
      app.kubernetes.io/instance: "hip-exporter"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: hip-exporter
        app.kubernetes.io/name: hip-exporter
      annotations:
        checksum/config: 204d818faac62295817690329a7ceaa815b2c0a2ebb4831d8378d2e873c8829f
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      tolerations:
      - operator: Exists
      hostPID: true
      containers:
        - name: hip-exporter
          image: "registry.example/hip-exporter:0.3.0-rocm"
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - {name: HIP_EXPORTER_CONFIG_FILE, value: /etc/hip-exporter/config/config.yaml}
            - {name: RUNTIME_DIRECTORY, value: /run/hip-exporter}
          ports:
            - {name: metrics, containerPort: 10942}
          startupProbe:
            httpGet: {path: /-/healthy, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 3Gi
            requests:
              cpu: 50m
              memory: 320Mi
          terminationMessagePath: /tmp/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            privileged: true
            runAsUser: 0
            runAsGroup: 0
          volumeMounts:
            - {name: config, mountPath: /etc/hip-exporter/config, readOnly: true}
            - {name: state, mountPath: /var/lib/hip-exporter}
            - {name: socket, mountPath: /run/hip-exporter}
            - {name: cache, mountPath: /var/cache/hip-exporter}
            - {name: tmp, mountPath: /tmp}
            - {name: sys, mountPath: /sys, readOnly: true}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: dev, mountPath: /dev}
      volumes:
        - name: config
          configMap: {name: hip-exporter}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: state
          hostPath: {path: "/var/lib/hip-exporter", type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: "/run/hip-exporter", type: DirectoryOrCreate}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        - name: container-logs
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        - name: dev
          hostPath: {path: /dev, type: Directory}
