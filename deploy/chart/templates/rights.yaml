{{- range $name, $may := include "loadline.workloads" . | fromYaml }}
{{- $account := printf "%s-%s" (include "loadline.name" $) $name }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "loadline.metadata" (list $ $name) | nindent 2 }}
automountServiceAccountToken: false
{{- with $may.rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $account }}
  labels: {{- include "loadline.labels" (list $ $name) | nindent 4 }}
rules: {{- toYaml . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $account }}
  labels: {{- include "loadline.labels" (list $ $name) | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $account }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
{{- end }}
