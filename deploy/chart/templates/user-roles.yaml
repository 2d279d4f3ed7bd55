{{- /* Kubernetes adds these to its own roles. `dig` allows for `--reuse-values` from a release that lacked the value. */ -}}
{{- if dig "enabled" true (.Values.userRoles | default dict) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "loadline.name" . }}-edit
  labels:
    {{- include "loadline.labels" (list . "user-roles") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  # Not PropagationPolicies, which reach into other clusters.
  - apiGroups: [loadline.dev]
    resources: [horizontalportraits, workloadautoscalers]
    verbs: [create, update, patch, delete, deletecollection]
  # A forecaster of the namespace's own writes its forecast there.
  - { apiGroups: [loadline.dev], resources: [horizontalportraits/status], verbs: [get, update, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "loadline.name" . }}-view
  labels:
    {{- include "loadline.labels" (list . "user-roles") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [loadline.dev]
    resources: [horizontalportraits, propagationpolicies, workloadautoscalers]
    verbs: [get, list, watch]
{{- end }}
