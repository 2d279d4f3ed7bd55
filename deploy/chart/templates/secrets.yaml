{{- /* A Job for each Secret of random values, which a template could not render twice alike. */ -}}

{{- /* Takes (list $ arguments component). */ -}}
{{- define "loadline.generatorPod" -}}
{{- $root := first . -}}
metadata:
  labels: {{- include "loadline.labels" . | nindent 4 }}
spec:
  {{- include "loadline.pod" . | nindent 2 }}
  automountServiceAccountToken: true
  restartPolicy: OnFailure
  containers:
    - name: loadline
      {{- include "loadline.image" (list $root.Values.image $root.Chart.AppVersion) | nindent 6 }}
      {{- include "loadline.container" $root | nindent 6 }}
      args:
        - generate-secret
        - --namespace={{ $root.Release.Namespace }}
        - --secret={{ include "loadline.name" $root }}-{{ last . }}
        - --component={{ last . }}
        {{- index . 1 | toYaml | nindent 8 }}
      resources: {{- toYaml $root.Values.resources | nindent 8 }}
{{- end }}

{{- range $component, $keys := include "loadline.generatedSecrets" . | fromYaml }}
{{- $it := list $ $component }}
{{- $name := printf "%s-%s" (include "loadline.name" $) $component }}
{{- $pod := include "loadline.generatorPod" (list $ $keys $component) }}
---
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
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }} }
---
# Not a hook, so that it works however the manifests are applied. A Job cannot change, so its name follows its pod.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ trunc 54 $name | trimSuffix "-" }}-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "loadline.labels" $it | nindent 4 }}
spec:
  backoffLimit: 20
  template: {{- $pod | nindent 4 }}
{{- end }}
