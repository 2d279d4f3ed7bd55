{{- /* Runs after an uninstall, so it brings its own rights. Applied at any other time, it changes nothing. */ -}}

{{- define "loadline.hook" -}}
name: {{ include "loadline.name" . }}-handback
labels: {{- include "loadline.labels" (list . "handback") | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- define "loadline.handbackPod" -}}
{{- $it := list . "handback" -}}
metadata:
  labels: {{- include "loadline.labels" $it | nindent 4 }}
spec:
  {{- include "loadline.pod" $it | nindent 2 }}
  automountServiceAccountToken: true
  restartPolicy: Never
  containers:
    - name: loadline
      {{- include "loadline.image" (list .Values.image .Chart.AppVersion) | nindent 6 }}
      {{- include "loadline.container" . | nindent 6 }}
      args: [after-uninstall, --namespace={{ .Release.Namespace }}]
      resources: {{- toYaml .Values.resources | nindent 8 }}
{{- end }}

{{- /* An upgraded release may have been live before. */ -}}
{{- if and (ne (toString .Values.handbackOnUninstall) "false") (or (not .Values.dryRun) .Release.IsUpgrade) }}
{{- $name := printf "%s-handback" (include "loadline.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "loadline.hook" . | nindent 2 }}
  namespace: {{ quote .Release.Namespace }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "loadline.hook" . | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [nodes, pods], verbs: [get, list, patch] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [apps], resources: [deployments], verbs: [get, list] }
  - { apiGroups: [apps], resources: [replicasets], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "loadline.hook" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
{{- $pod := include "loadline.handbackPod" . }}
---
# A Job cannot change, so its name follows its pod. One that fails stays for a day, with its log.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ trunc 54 $name | trimSuffix "-" }}-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "loadline.labels" (list . "handback") | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  # Within Helm's own timeout.
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 86400
  template: {{- $pod | nindent 4 }}
{{- end }}
