{{- /* scaler-executor's rights to Cluster API's objects, where those are in this cluster. */ -}}
{{- if and .Values.provider.clusterApi (not (include "loadline.tokenSecret" .)) }}
{{- $name := printf "%s-cluster-api" (include "loadline.name" .) }}
{{- $account := printf "%s-%s" (include "loadline.name" .) (ternary "all" "scaler-executor" (eq .Values.compact true)) }}
{{- $namespace := .Values.provider.clusterApi.namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "loadline.labels" (list . "cluster-api") | nindent 4 }}
rules:
  - { apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get] }
  - { apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinesets, machines], verbs: [list] }
  # For the machine templates, whose kinds differ by infrastructure provider.
  - { apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get] }
  {{- if not .Values.dryRun }}
  - { apiGroups: [cluster.x-k8s.io], resources: [machines, machinedeployments/scale], verbs: [patch] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "loadline.labels" (list . "cluster-api") | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }} }
{{- if dig "enabled" true (.Values.admissionPolicies | default dict) }}
---
{{ include "loadline.admissionPolicy" (list . "machine-edits") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: [machines], operations: [UPDATE] }
  matchConditions:
    - name: by-scaler-executor
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace $account | quote }}
  validations:
    - message: scaler-executor may change only a Machine's annotations
      expression: >-
        object.spec == oldObject.spec &&
        {{ include "loadline.unchanged" (list "object.metadata" "oldObject.metadata" (list "labels" "ownerReferences" "finalizers")) }}
{{- end }}
{{- end }}
