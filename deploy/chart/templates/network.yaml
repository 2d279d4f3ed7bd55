{{- /* The API server and the cloud have no address that a chart can know, so their rules name ports alone. */ -}}
{{- define "loadline.toApis" -}}
- ports:
    {{- range .Values.networkPolicy.apiPorts }}
    - { port: {{ . }}, protocol: TCP }
    {{- end }}
{{- end }}

{{- /* Takes (list $ component). What follows it adds egress rules. */ -}}
{{- define "loadline.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "loadline.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "loadline.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $workloads := include "loadline.workloads" . | fromYaml }}
{{- $nats := dict "podSelector" (dict "matchLabels" (include "loadline.selector" (list . "nats") | fromYaml)) }}
{{- range $name, $may := $workloads }}
---
{{ include "loadline.policy" (list $ $name) }}
    {{- if $.Values.nats.external.url }}
    - ports:
        {{- range splitList "," $.Values.nats.external.url }}
        - { port: {{ trim . | trimSuffix "/" | regexFind ":[0-9]+$" | trimPrefix ":" | default 4222 }}, protocol: TCP }
        {{- end }}
    {{- else }}
    - to: [{{ toJson $nats }}]
      ports: [{ port: 4222, protocol: TCP }]
    {{- end }}
    {{- if or $may.rules $may.cloud }}{{ include "loadline.toApis" $ | nindent 4 }}{{ end }}
    {{- with and (has $name (list "quota-gate" "all")) $.Values.tenants.credits.endpoint }}
    - ports: [{ port: {{ trimSuffix "/" . | regexFind ":[0-9]+$" | trimPrefix ":" | default (ternary 443 80 (hasPrefix "https:" .)) }}, protocol: TCP }]
    {{- end }}
    {{- range ternary ($.Values.workloads.prometheus | default list) list (has $name (list "hpa-federator" "all")) }}
    - ports: [{ port: {{ (urlParse .url).host | regexFind ":[0-9]+$" | trimPrefix ":" | default (ternary 443 80 (hasPrefix "https:" .url)) }}, protocol: TCP }]
    {{- /* A policy sees the pod's port, and not the Service's. */}}
    - ports: [{ port: 9090, protocol: TCP }]
    {{- end }}
    {{- with $.Values.networkPolicy.extraEgress }}{{ toYaml . | nindent 4 }}{{ end }}
  ingress:
    {{- if include "loadline.servesWebhook" (list $ $name) }}
    - ports: [{ port: 9443, protocol: TCP }]
    {{- end }}
    - ports: [{ port: 9090, protocol: TCP }]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- if not .Values.nats.external.url }}
---
{{ include "loadline.policy" (list . "nats") }}
    - to: [{{ toJson $nats }}]
      ports: [{ port: 6222, protocol: TCP }]
  ingress:
    - from: [{{ toJson $nats }}]
      ports: [{ port: 6222, protocol: TCP }]
    - from:
        {{- range $name, $_ := $workloads }}
        - podSelector:
            matchLabels: {{- include "loadline.selector" (list $ $name) | nindent 14 }}
        {{- end }}
        {{- with .Values.networkPolicy.natsFrom }}{{ toYaml . | nindent 8 }}{{ end }}
      ports: [{ port: 4222, protocol: TCP }]
{{- end }}
{{- range $component, $_ := include "loadline.generatedSecrets" . | fromYaml }}
---
{{ include "loadline.policy" (list $ $component) }}
    {{- include "loadline.toApis" $ | nindent 4 }}
{{- end }}
{{- end }}
