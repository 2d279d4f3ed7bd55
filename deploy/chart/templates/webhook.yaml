{{- if include "loadline.hasWebhook" . }}
{{- $name := printf "%s-webhook" (include "loadline.name" .) }}
{{- $it := list . "webhook" }}
{{- $server := ternary "all" "quota-gate" (eq .Values.compact true) }}
{{- $webhook := .Values.tenants.webhook }}
apiVersion: v1
kind: Service
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "loadline.selector" (list . $server) | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: webhook }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "loadline.labels" $it | nindent 4 }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  {{- range list "gate" "tolerate" }}
  - name: {{ . }}.loadline.dev
    clientConfig:
      service: { name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, path: /{{ . }} }
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - { key: loadline.dev/admission, operator: In, values: [{{ . }}] }
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "loadline.exemptNamespaces" $ }} }
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $webhook.failurePolicy }}
    timeoutSeconds: 5
  {{- end }}
{{- if $webhook.certManager.enabled }}
{{- if not $webhook.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{ $webhook.certManager.issuerRef | default (dict "name" $name) | toJson }}
{{- else }}
---
# Each replica adds its own certificate to the caBundle.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "loadline.labels" $it | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "loadline.labels" $it | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "loadline.name" . }}-{{ $server }}, namespace: {{ quote .Release.Namespace }} }
{{- end }}
{{- end }}
