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
    health:
      disabled_rules:
      - stranded_vram
    probe:
      when: never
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
        checksum/config: 774c2e667e6051e220363660ccafc326af5f5726df92e0155e4f44225ed89d66
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      tolerations:
      - operator: Exists
      containers:
        - name: hip-exporter
          image: "registry.example/hip-exporter:0.3.0-sampling"
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - {name: HIP_EXPORTER_CONFIG_FILE, value: /etc/hip-exporter/config/config.yaml}
            - {name: RUNTIME_DIRECTORY, value: /run/hip-exporter}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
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
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 96Mi
          terminationMessagePath: /tmp/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/hip-exporter/config, readOnly: true}
            - {name: state, mountPath: /var/lib/hip-exporter}
            - {name: socket, mountPath: /run/hip-exporter}
            - {name: cache, mountPath: /var/cache/hip-exporter}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: hip-exporter}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: state, emptyDir: {}}
        - {name: socket, emptyDir: {}}
