{{- $probing := ne (include "hip-exporter.profile" .) "sampling" -}}
{{- $image := include "hip-exporter.image" . -}}
{{- $amdSocket := include "hip-exporter.amdSocket" . -}}
{{- $hasToken := or (include "hip-exporter.nodeCondition" .) (include "hip-exporter.taintKeys" .) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "hip-exporter.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "hip-exporter.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- merge (include "hip-exporter.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "hip-exporter.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- if $hasToken }}
      serviceAccountName: {{ include "hip-exporter.name" . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- include "hip-exporter.placement" . | nindent 6 }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.adminClaim }}
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: {{ include "hip-exporter.name" . }}}
      {{- end }}
      {{- if $probing }}
      hostPID: true
      {{- end }}
      {{- if or .Values.waitFor .Values.extraInitContainers }}
      initContainers:
        {{- with .Values.waitFor }}
        - name: wait-for-driver
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command:
            - sh
            - -c
            - |
              trap 'exit 1' TERM
              for file; do
                echo "Waiting for ${file#/wait/*/} on the node."
                until [ -e "$file" ]; do sleep 1; done
              done
            - sh
            {{- range $number, $wait := . }}
            - {{ printf "/wait/%d/%s" $number $wait.file | quote }}
            {{- end }}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            readOnlyRootFilesystem: true
            {{- /* A folder that only root may enter would hide the file for good. */}}
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- range $number, $_ := . }}
            - {name: wait-{{ $number }}, mountPath: /wait/{{ $number }}, readOnly: true}
            {{- end }}
        {{- end }}
        {{- with .Values.extraInitContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      containers:
        - name: hip-exporter
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - {name: HIP_EXPORTER_CONFIG_FILE, value: /etc/hip-exporter/config/config.yaml}
            - {name: RUNTIME_DIRECTORY, value: /run/hip-exporter}
            {{- if ne .Values.profile "rocm" }}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            {{- end }}
            {{- if eq .Values.profile "nvidia" }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            {{- end }}
            {{- if $hasToken }}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          {{- /* These two paths answer plain HTTP without credentials, whatever the web config says. */}}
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
            {{- include "hip-exporter.overProfile" (dict "root" . "key" "resources" "own" .Values.resources) | nindent 12 }}
            {{- if .Values.adminClaim }}
            claims: [{name: gpus}]
            {{- end }}
          {{- /* Its default is under /dev, which may be the node's. */}}
          terminationMessagePath: /tmp/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            {{- if $probing }}
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            {{- else }}
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/hip-exporter/config, readOnly: true}
            {{- if .Values.webConfigSecret }}
            - {name: web-config, mountPath: /etc/hip-exporter/web, readOnly: true}
            {{- end }}
            - {name: state, mountPath: /var/lib/hip-exporter}
            - {name: socket, mountPath: /run/hip-exporter}
            - {name: cache, mountPath: /var/cache/hip-exporter}
            - {name: tmp, mountPath: /tmp}
            {{- if $probing }}
            - {name: sys, mountPath: /sys, readOnly: true}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            {{- end }}
            {{- if eq .Values.profile "rocm" }}
            - {name: dev, mountPath: /dev}
            {{- end }}
            {{- if eq .Values.profile "nvidia" }}
            - {name: kernel-log, mountPath: /dev/kmsg, readOnly: true}
            {{- end }}
            {{- with $amdSocket }}
            - {name: amd-socket, mountPath: {{ dir . | quote }}}
            {{- end }}
            {{- if $hasToken }}
            - {name: service-account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "hip-exporter.name" . }}}
        {{- with .Values.webConfigSecret }}
        - name: web-config
          secret: {secretName: {{ quote . }}}
        {{- end }}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- if $probing }}
        - name: state
          hostPath: {path: {{ quote .Values.hostPaths.state }}, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: {{ quote .Values.hostPaths.socket }}, type: DirectoryOrCreate}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ quote .Values.hostPaths.podResources }}, type: Directory}
        - name: container-logs
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        {{- else }}
        - {name: state, emptyDir: {}}
        - {name: socket, emptyDir: {}}
        {{- end }}
        {{- if eq .Values.profile "rocm" }}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        {{- end }}
        {{- if eq .Values.profile "nvidia" }}
        - name: kernel-log
          hostPath: {path: /dev/kmsg, type: CharDevice}
        {{- end }}
        {{- with $amdSocket }}
        - name: amd-socket
          hostPath: {path: {{ dir . | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $hasToken }}
        {{- /* Mounted by name, so that no extra container gets the token. */}}
        - name: service-account
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3607}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
        {{- range $number, $wait := .Values.waitFor }}
        - name: wait-{{ $number }}
          hostPath: {path: {{ quote $wait.folder }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
