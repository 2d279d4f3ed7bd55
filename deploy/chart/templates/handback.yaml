{{- /* Runs after an uninstall, so it brings its own rights. Applied at any other time, it changes nothing. */ -}}

{{- /* Takes (list $ weight). */ -}}
{{- define "loadline.hook" -}}
name: {{ include "loadline.name" (first .) }}-handback
labels: {{- include "loadline.labels" (list (first .) "handback") | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote (last .) }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- /* An upgraded release may have been live before. */ -}}
{{- if and (ne (toString .Values.handbackOnUninstall) "false") (or (not .Values.dryRun) .Release.IsUpgrade) }}
{{- $name := printf "%s-handback" (include "loadline.name" .) }}
{{- $it := list . "handback" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "loadline.hook" (list . 0) | nindent 2 }}
  namespace: {{ quote .Release.Namespace }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "loadline.hook" (list . 0) | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [nodes, pods], verbs: [get, list, patch] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [apps], resources: [deployments], verbs: [get, list] }
  - { apiGroups: [apps], resources: [replicasets], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "loadline.hook" (list . 0) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "loadline.hook" (list . 1) | nindent 2 }}
  namespace: {{ quote .Release.Namespace }}
spec:
  backoffLimit: 2
  # Within Helm's own timeout.
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- include "loadline.labels" $it | nindent 8 }}
    spec:
      {{- include "loadline.pod" $it | nindent 6 }}
      automountServiceAccountToken: true
      restartPolicy: Never
      containers:
        - name: loadline
          {{- include "loadline.image" (list .Values.image .Chart.AppVersion) | nindent 10 }}
          {{- include "loadline.container" . | nindent 10 }}
          args: [after-uninstall, --namespace={{ .Release.Namespace }}]
          resources: {{- toYaml .Values.resources | nindent 12 }}
{{- end }}
