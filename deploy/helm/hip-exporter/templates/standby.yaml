{{- with $socket := include "hip-exporter.amdSocket" . }}
{{- /* Its labels are its own, so that nothing that selects the exporter selects it. */}}
{{- $labels := dict "app.kubernetes.io/name" "hip-exporter-standby" "app.kubernetes.io/instance" $.Release.Name | toJson }}
# Answers AMD's device plugin while the exporter's Pod is away. The plugin would otherwise offer every GPU.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: standby-{{ include "hip-exporter.name" $ | trunc 55 | trimSuffix "-" }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{ $labels }}
  # The old one goes only once the new one has taken over, since the exporter may be rolling too.
  minReadySeconds: 10
  updateStrategy:
    rollingUpdate: {maxSurge: {{ $.Values.maxUnavailable }}, maxUnavailable: 0}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- include "hip-exporter.placement" $ | nindent 6 }}
      containers:
        - name: standby
          image: {{ include "hip-exporter.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [python, -m, hip_exporter.withdrawal.standby, {{ quote $socket }}]
          resources:
            requests: {cpu: 1m, memory: 32Mi}
            limits: {memory: 128Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            {{- /* The folder is root's. */}}
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: amd-socket, mountPath: {{ dir $socket | quote }}}
      volumes:
        - name: amd-socket
          hostPath: {path: {{ dir $socket | quote }}, type: DirectoryOrCreate}
{{- end }}
