{{- $profile := include "hip-exporter.profile" . -}}
{{- $amdSocket := include "hip-exporter.amdSocket" . -}}
{{- if and $amdSocket (ne $profile "rocm") -}}
{{- fail "config.withdraw.amd_socket needs profile=rocm, which may write to the node's folder for it." -}}
{{- end -}}
{{- if and $amdSocket (not (isAbs $amdSocket)) -}}
{{- fail "Give config.withdraw.amd_socket an absolute path, or true." -}}
{{- end -}}

{{- /* A Pod that has forgotten a fault would return the GPU to service. */ -}}
{{- if or $amdSocket (include "hip-exporter.nodeCondition" .) (include "hip-exporter.taint" .) (include "hip-exporter.deviceTaint" .) -}}
{{- if eq $profile "sampling" -}}
{{- fail "config.withdraw needs profile=rocm or nvidia: under sampling, a fault is forgotten when the Pod ends." -}}
{{- end -}}
{{- if regexMatch "^/(run|var/run|tmp|dev/shm)(/|$)" (clean .Values.hostPaths.state) -}}
{{- fail "config.withdraw needs a hostPaths.state that outlasts a reboot, or a fault would be forgotten." -}}
{{- end -}}
{{- $state := get ((.Values.config).path | default dict) "state" | default "/var/lib/hip-exporter" | toString | clean -}}
{{- $isKept := hasPrefix "/var/lib/hip-exporter/" (print $state "/") -}}
{{- range $mount := .Values.extraVolumeMounts -}}
{{- range $.Values.extraVolumes -}}
{{- if and (eq .name $mount.name) (not (hasKey . "emptyDir")) (hasPrefix (print (clean $mount.mountPath) "/") (print $state "/")) -}}
{{- $isKept = true -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if not $isKept -}}
{{- fail "config.withdraw needs config.path.state on a volume that outlasts the Pod. Set hostPaths.state instead." -}}
{{- end -}}
{{- end -}}
