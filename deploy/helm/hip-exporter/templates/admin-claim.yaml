{{- with .Values.adminClaim }}
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  {{- include "hip-exporter.metadata" (dict "root" $) | nindent 2 }}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: {{ quote . }}
            allocationMode: All
            adminAccess: true
            # A claim for all is refused if one is tainted, and that GPU must be probed to return.
            tolerations: [{operator: Exists}]
{{- end }}
