{{/* Empty if there is none. A dry run changes no pod. */}}
{{- define "loadline.hasWebhook" -}}
{{- if and .Values.tenants.webhook.enabled (not .Values.dryRun) }}true{{ end -}}
{{- end }}

{{/* Empty unless this Deployment serves the webhook. Takes (list $ component), as does the next. */}}
{{- define "loadline.servesWebhook" -}}
{{- if has (last .) (list "quota-gate" "all") }}{{ include "loadline.hasWebhook" (first .) }}{{ end -}}
{{- end }}

{{/* A JSON list. loadline must be able to run whatever the default tenant's budget. */}}
{{- define "loadline.exemptNamespaces" -}}
{{- concat (list "kube-system" .Release.Namespace) (.Values.tenants.exemptNamespaces | default list) | uniq | toJson -}}
{{- end }}

{{/* A cluster's `tenants` section in loadline.yaml. */}}
{{- define "loadline.tenants" -}}
{{- $tenants := (first .).Values.tenants -}}
exemptNamespaces: {{ include "loadline.exemptNamespaces" (first .) }}
trustPods: {{ toJson $tenants.trustPods }}
credits: {{ toJson $tenants.credits }}
{{- if include "loadline.servesWebhook" . }}
webhook:
  listen: "0.0.0.0:9443"
  failClosed: {{ eq $tenants.webhook.failurePolicy "Fail" }}
  {{- if $tenants.webhook.certManager.enabled }}
  certFile: /run/secrets/webhook/tls.crt
  keyFile: /run/secrets/webhook/tls.key
  {{- else }}
  configuration: {{ include "loadline.name" (first .) }}-webhook
  {{- end }}
{{- end }}
{{- end }}
