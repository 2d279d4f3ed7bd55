apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "loadline.metadata" (list . "config") | nindent 2 }}
  # How the operator's commands find the Secrets.
  annotations:
    {{- with include "loadline.tokenSecret" . }}
    loadline.dev/token-secret: {{ . }}/{{ $.Values.token.key }}
    {{- end }}
    {{- with include "loadline.natsSecret" . }}
    loadline.dev/nats-secret: {{ quote . }}
    {{- end }}
    {{- if not .Values.nats.external.url }}
    {{- include "loadline.natsReplicas" . | nindent 4 }}
    {{- end }}
data:
  {{- range $name, $_ := include "loadline.workloads" . | fromYaml }}
  {{ $name }}.yaml: | {{- include "loadline.config" (list $ $name) | nindent 4 }}
  {{- end }}
  operator.yaml: | {{- include "loadline.config" (list . "reader") | nindent 4 }}
{{- with .Values.token.value }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "loadline.metadata" (list $ "token") | nindent 2 }}
data:
  {{ quote $.Values.token.key }}: {{ b64enc . | quote }}
{{- end }}
