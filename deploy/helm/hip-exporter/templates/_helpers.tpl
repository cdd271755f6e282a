{{- define "hip-exporter.name" -}}
{{- ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "hip-exporter.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes root, and optionally suffix and labels. */}}
{{- define "hip-exporter.metadata" -}}
name: {{ include "hip-exporter.name" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- merge (include "hip-exporter.selector" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- define "hip-exporter.profile" -}}
{{- required "Set profile to rocm or nvidia, which probe the GPUs, or to sampling, which only reads them." .Values.profile }}
{{- end }}

{{/* Takes root, key and own. Gives the profile's value under that key, with the user's own merged over it. */}}
{{- define "hip-exporter.overProfile" -}}
{{- $profile := get (.root.Files.Get "files/profiles.yaml" | fromYaml) (include "hip-exporter.profile" .root) }}
{{- mergeOverwrite (get $profile .key) (.own | default dict | deepCopy) | toYaml }}
{{- end }}

{{/* Every setting is in this file and none in a flag, so that commands in the Pod have them too. */}}
{{- define "hip-exporter.config" -}}
{{- $web := dict "listen_address" (printf ":%d" (int .Values.port)) }}
{{- if .Values.webConfigSecret }}
{{- $_ := set $web "config" (dict "file" "/etc/hip-exporter/web/web-config.yml") }}
{{- end }}
{{- /* A setting with no value, as config.example.yaml has them, must not take the profile's away. */}}
{{- $own := dict }}
{{- range $section, $settings := .Values.config }}
{{- range $name, $value := $settings }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $own $section (set (get $own $section | default dict) $name $value) }}{{ end }}
{{- end }}
{{- end }}
{{- set (include "hip-exporter.overProfile" (dict "root" . "key" "config" "own" $own) | fromYaml) "web" $web | toYaml }}
{{- end }}

{{/* Takes root, key and usual. Gives a setting of config.withdraw, where true means the usual value. */}}
{{- define "hip-exporter.withdraw" -}}
{{- $text := get ((.root.Values.config | default dict).withdraw | default dict) .key | default "" | toString | trim }}
{{- if has (lower $text) (list "true" "yes" "on") }}{{ .usual }}
{{- else if not (has (lower $text) (list "false" "no" "off")) }}{{ $text }}
{{- end }}
{{- end }}

{{- define "hip-exporter.amdSocket" -}}
{{- include "hip-exporter.withdraw" (dict "root" . "key" "amd_socket" "usual" "/var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket") }}
{{- end }}

{{- define "hip-exporter.nodeCondition" -}}
{{- include "hip-exporter.withdraw" (dict "root" . "key" "node_condition" "usual" "GPUUnhealthy") }}
{{- end }}

{{- define "hip-exporter.taint" -}}
{{- include "hip-exporter.withdraw" (dict "root" . "key" "taint" "usual" "hip-exporter/gpu-failed") }}
{{- end }}

{{- define "hip-exporter.deviceTaint" -}}
{{- include "hip-exporter.withdraw" (dict "root" . "key" "device_taint" "usual" "hip-exporter/gpu-failed") }}
{{- end }}

{{/*
The keys of the taints that are on, and of those that were on while some node is still withdrawn.
So the Pods keep the rights and tolerations that they need to remove a taint that has been turned off.
*/}}
{{- define "hip-exporter.taintKeys" -}}
{{- $keys := list (include "hip-exporter.taint" .) (include "hip-exporter.deviceTaint" .) }}
{{- $account := lookup "v1" "ServiceAccount" .Release.Namespace (include "hip-exporter.name" .) }}
{{- with without (dig "metadata" "annotations" "hip-exporter/taint-keys" "" $account | splitList " " | compact) (first $keys) (last $keys) }}
{{- $earlier := . }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- if eq (dig "metadata" "labels" "hip-exporter/withdrawn" "" .) "true" }}{{ $keys = concat $keys $earlier }}{{ end }}
{{- end }}
{{- end }}
{{- $keys | compact | uniq | join " " }}
{{- end }}

{{/* Which nodes get a Pod. */}}
{{- define "hip-exporter.placement" -}}
{{- /* null takes back a label that an earlier values file has set. */}}
{{- $selector := dict }}
{{- range $label, $value := .Values.nodeSelector }}
{{- if kindIs "string" $value }}{{ $_ := set $selector $label $value }}{{ end }}
{{- end }}
{{- /* Only our Pod can take our taint away. */}}
{{- $tolerations := .Values.tolerations | default list }}
{{- range include "hip-exporter.taintKeys" . | splitList " " | compact }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}
{{- $placement := dict }}
{{- range $key, $value := merge (dict "nodeSelector" $selector "tolerations" $tolerations) (pick .Values "priorityClassName" "imagePullSecrets" "affinity") }}
{{- if $value }}{{ $_ := set $placement $key $value }}{{ end }}
{{- end }}
{{- with $placement }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "hip-exporter.image" -}}
{{- $repository := required "Set image.repository to where you pushed the image: none is published." .Values.image.repository -}}
{{- printf "%s:%s" $repository (.Values.image.tag | default (printf "%s-%s" .Chart.AppVersion (include "hip-exporter.profile" .))) }}
{{- end }}
