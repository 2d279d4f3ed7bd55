{{- define "loadline.credentialsPod" -}}
{{- $it := list . "nats-credentials" -}}
metadata:
  labels: {{- include "loadline.labels" $it | nindent 4 }}
spec:
  {{- include "loadline.pod" $it | nindent 2 }}
  automountServiceAccountToken: true
  restartPolicy: OnFailure
  containers:
    - name: loadline
      {{- include "loadline.image" (list .Values.image .Chart.AppVersion) | nindent 6 }}
      {{- include "loadline.container" . | nindent 6 }}
      args:
        - nats-credentials
        - --namespace={{ .Release.Namespace }}
        - --secret={{ include "loadline.natsSecret" . }}
        {{- include "loadline.natsKeys" . | nindent 8 }}
      resources: {{- toYaml .Values.resources | nindent 8 }}
{{- end }}

{{- if not (or .Values.nats.external.url .Values.nats.existingSecret) }}
{{- $it := list . "nats-credentials" }}
{{- $name := printf "%s-nats-credentials" (include "loadline.name" .) }}
{{- $pod := include "loadline.credentialsPod" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, update] }
  # Kubernetes cannot limit this one by name.
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
---
# Not a hook, so that it works however the manifests are applied. A Job cannot change, so its name follows its pod.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "loadline.name" . }}-credentials-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "loadline.labels" $it | nindent 4 }}
spec:
  backoffLimit: 20
  template: {{- $pod | nindent 4 }}
{{- end }}
