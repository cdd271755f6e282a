{{- $condition := include "hip-exporter.nodeCondition" . }}
{{- $taint := include "hip-exporter.taint" . }}
{{- $deviceTaint := include "hip-exporter.deviceTaint" . }}
{{- $taintKeys := include "hip-exporter.taintKeys" . }}
{{- if or $condition $taintKeys }}
{{- $account := include "hip-exporter.name" . }}
{{- /* These belong to no namespace, and two releases may share a name. */}}
{{- $name := printf "%s.%s" $account .Release.Namespace }}
{{- $metadata := dict "name" $name "labels" (include "hip-exporter.selector" . | fromYaml) | toYaml | nindent 2 }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "hip-exporter.metadata" (dict "root" .) | nindent 2 }}
  {{- with $taintKeys }}
  annotations:
    hip-exporter/taint-keys: {{ quote . }}
  {{- end }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $metadata }}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [get{{ if $condition }}, patch{{ end }}]}
  {{- if $taintKeys }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [resource.k8s.io], resources: [devicetaintrules], verbs: [list, delete{{ if $deviceTaint }}, create{{ end }}]}
  {{- end }}
  {{- if $deviceTaint }}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}
{{- /* Only false turns it off. `helm upgrade --reuse-values` can leave it unset. */}}
{{- if ne (toString .Values.admissionPolicy) "false" }}
---
# RBAC cannot name "its own node", nor one condition, label or taint.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [devicetaintrules]}
  matchConditions:
    - name: is-hip-exporter
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
  variables:
    - name: ownNode
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: isNode
      expression: request.resource.resource == "nodes"
    - name: rules
      expression: "variables.isNode ? [] : [dyn(object), dyn(oldObject)].filter(one, one != null).map(one, one.spec)"
    # Each of these is a pair: after the write, and before it.
    - name: nodes
      expression: "[dyn(object), dyn(oldObject)]"
    - name: conditions
      expression: variables.nodes.map(node, node.status.?conditions.orValue([]).filter(one, one.type != {{ quote $condition }}))
    - name: taints
      expression: variables.nodes.map(node, node.spec.?taints.orValue([]).filter(one, one.?value.orValue("") != "hip-exporter"))
  validations:
    - expression: "!variables.isNode || variables.ownNode == object.metadata.name"
      message: hip-exporter may write only to the node that its Pod runs on
      reason: Forbidden
    - expression: >-
        !variables.isNode || (size(variables.conditions[0]) == size(variables.conditions[1])
        && variables.conditions[1].all(one, one in variables.conditions[0]))
      message: hip-exporter may write no condition but its own
      reason: Forbidden
    - expression: >-
        !variables.isNode || (variables.taints[0] == variables.taints[1]
        && variables.nodes[0].spec.?taints.orValue([]).all(one,
          one in variables.nodes[1].spec.?taints.orValue([]) || (one.key == {{ quote $taint }} && one.effect == "NoSchedule")))
      message: hip-exporter may add or remove no taint but its own, with the effect NoSchedule
      reason: Forbidden
    # A write to the status can also change labels and annotations.
    {{- $free := dict "status" (list "conditions") "spec" (list "taints") "metadata" (list "labels" "managedFields") }}
    {{- $_ := set $free "metadata.?labels.orValue({})" (list (ternary "hip-exporter/withdrawn" "" (ne $taintKeys ""))) }}
    {{- range $part, $keys := $free }}
    - expression: >-
        !variables.isNode || [variables.nodes.map(node, node.{{ $part }})].all(pair, pair.all(side, side.all(key,
          key in {{ toJson $keys }} || (key in pair[0] && key in pair[1] && pair[0][key] == pair[1][key]))))
      message: hip-exporter may change nothing but its condition, its taint and its label
      reason: Forbidden
    {{- end }}
    # An empty selector would taint every device of the cluster.
    - expression: >-
        variables.rules.all(rule, variables.ownNode != "" && rule.?deviceSelector.?pool.orValue("") == variables.ownNode
        && rule.deviceSelector.?driver.orValue("") != "" && rule.deviceSelector.?device.orValue("") != "")
      message: hip-exporter may taint only one named device at a time, in the pool of the node that its Pod runs on
      reason: Forbidden
    - expression: >-
        variables.rules.all(rule, rule.taint.?value.orValue("") == "hip-exporter" && rule.taint.effect == "NoSchedule"
        && (request.operation == "DELETE" || rule.taint.key == {{ quote $deviceTaint }}))
      message: hip-exporter may add or remove no device taint but its own, with the effect NoSchedule
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $metadata }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
