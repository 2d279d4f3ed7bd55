{{/* Empty unless `maxHourlyCost` is given. A plain `if` would take a limit of 0 for none given. */}}
{{- define "loadline.hasCostLimit" -}}
{{- if not (or (kindIs "invalid" .Values.maxHourlyCost) (eq (toString .Values.maxHourlyCost) "")) }}true{{ end -}}
{{- end }}

{{/* A whole loadline.yaml. Takes (list $ natsUser). */}}
{{- define "loadline.config" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $external := $values.nats.external -}}
nats:
  url: {{ $external.url | default (printf "nats://%s-nats.%s.svc:4222" (include "loadline.name" $root) $root.Release.Namespace) | quote }}
  user: {{ last . }}
  {{- if and $external.url (eq $external.login "credentials") }}
  credentialsFile: /run/secrets/nats/login
  {{- else if include "loadline.natsSecret" $root }}
  passwordFile: /run/secrets/nats/login
  {{- end }}
  {{- /* The operator's commands reach the chart's NATS through the API server's own TLS. */}}
  {{- if and (include "loadline.tlsSecret" $root) (or $external.url (ne (last .) "reader")) }}
  tls:
    caFile: /run/secrets/tls/ca.crt
    {{- if $external.tls.clientCertificate }}
    certFile: /run/secrets/tls/tls.crt
    keyFile: /run/secrets/tls/tls.key
    {{- end }}
  {{- end }}
  replicas: {{ $values.nats.replicas }}
  retention: {{ $values.nats.retention }}
  maxBytes: {{ $values.nats.maxBytes }}
clusters:
  - name: {{ $values.clusterName | quote }}
    dryRun: {{ $values.dryRun }}
    {{- if include "loadline.hasCostLimit" $root }}
    maxHourlyCost: {{ toJson $values.maxHourlyCost }}
    {{- end }}
    tenants: {{- include "loadline.tenants" . | nindent 6 }}
    provider:
      {{- range $name, $provider := $values.provider }}
      {{- $login := dict (ternary "kubeconfig" "tokenFile" (eq $name "clusterApi")) "/run/secrets/cloud/token" }}
      {{ $name }}: {{- merge (ternary dict $login (empty (include "loadline.tokenSecret" $root))) $provider | toYaml | nindent 8 }}
      {{- end }}
{{- with $values.demands }}
demands: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.workloads.hpaKinds }}
hpaKinds: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.workloads.prometheus }}
prometheus: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.periods }}
periods: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The users of the chart's NATS, with their rights. */}}
{{- define "loadline.natsUsers" -}}
{{- include "loadline.workloads" . }}
reader: {}
publisher: { namespaces: ["*"] }
{{- range $user, $namespaces := .Values.nats.publishers }}
{{ quote $user }}: { namespaces: {{ toJson $namespaces }} }
{{- end }}
{{- end }}

{{- define "loadline.passwordVariable" -}}
PASSWORD_{{ . | upper | replace "-" "_" }}
{{- end }}

{{/* The keys of the credentials Secret. The servers log in to each other as `route`. */}}
{{- define "loadline.natsKeys" -}}
{{- append (include "loadline.natsUsers" . | fromYaml | keys | sortAlpha) "route" | toYaml -}}
{{- end }}

{{- define "loadline.natsTls" -}}
tls {
  ca_file: "/run/secrets/tls/ca.crt"
  cert_file: "/run/secrets/tls/tls.crt"
  key_file: "/run/secrets/tls/tls.key"
}
{{- end }}

{{- define "loadline.natsConfig" -}}
{{- $cluster := .Values.clusterName -}}
{{- $journal := printf "loadline_journal_%s" $cluster -}}
{{- $inbox := printf "loadline_inbox_%s" $cluster -}}
{{- $checkpoints := printf "loadline_checkpoints_%s" $cluster -}}
listen: "0.0.0.0:4222"
# The services insist on TLS. A forwarded port and a publisher may do without.
{{ include "loadline.natsTls" . }}
allow_non_tls: true
# Monitoring has no login, and lists users, subjects and streams. The `health` container relays the probes.
http: "127.0.0.1:8222"
jetstream {
  store_dir: "/var/lib/nats"
  max_file_store: {{ .Values.nats.storage.size }}
  sync_interval: always
}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: loadline
  listen: "0.0.0.0:6222"
  # Clients come through the Service or a forwarded port, and have no use for the pods' addresses.
  no_advertise: true
  authorization { user: route, password: $PASSWORD_ROUTE }
  routes: $ROUTES
  {{- include "loadline.natsTls" . | nindent 2 }}
}
{{- end }}
authorization {
  users: [
    {{- range $user, $may := include "loadline.natsUsers" . | fromYaml }}
    {
      user: "{{ $user }}"
      password: ${{ include "loadline.passwordVariable" $user }}
      permissions {
        {{- if $may.namespaces }}
        subscribe: ["_INBOX_{{ $user }}.>"{{ range $may.namespaces }}, "loadline.demands.{{ $cluster }}.{{ . }}"{{ end }}]
        publish: [
          {{- range $may.namespaces }}
          "loadline.inbox.{{ $cluster }}.{{ . }}"
          {{- end }}
        ]
        {{- else }}
        subscribe: ["_INBOX_{{ $user }}.>"]
        publish: [
          "$JS.API.STREAM.INFO.{{ $journal }}"
          "$JS.API.STREAM.MSG.GET.{{ $journal }}"
          "$JS.API.CONSUMER.CREATE.{{ $journal }}"
          "$JS.API.CONSUMER.MSG.NEXT.{{ $journal }}.*"
          "$JS.API.CONSUMER.DELETE.{{ $journal }}.*"
          "$JS.API.STREAM.INFO.OBJ_{{ $checkpoints }}"
          "$JS.API.STREAM.MSG.GET.OBJ_{{ $checkpoints }}"
          "$JS.API.STREAM.INFO.{{ $inbox }}"
          "$JS.API.STREAM.MSG.GET.KV_loadline_leases"
          {{- range $service, $subject := $may.subjects }}
          "loadline.v1.{{ $cluster }}.{{ $subject }}"
          "$KV.loadline_leases.{{ $cluster }}.{{ $service }}"
          {{- if eq $service "quota-gate" }}
          "$O.{{ $checkpoints }}.>"
          {{- else if eq $service "hpa-federator" }}
          "loadline.inbox.{{ $cluster }}.*"
          {{- else if eq $service "pod-observer" }}
          "$JS.API.STREAM.MSG.GET.{{ $inbox }}"
          "$JS.API.STREAM.PURGE.{{ $inbox }}"
          "$JS.API.CONSUMER.CREATE.{{ $inbox }}"
          "$JS.API.CONSUMER.MSG.NEXT.{{ $inbox }}.*"
          "$JS.API.CONSUMER.DELETE.{{ $inbox }}.*"
          "loadline.demands.{{ $cluster }}.*"
          {{- end }}
          {{- end }}
          {{- if $may.streams }}
          "$JS.API.STREAM.INFO.KV_loadline_leases"
          {{- range list $journal $inbox "KV_loadline_leases" (printf "OBJ_%s" $checkpoints) }}
          "$JS.API.STREAM.CREATE.{{ . }}"
          "$JS.API.STREAM.UPDATE.{{ . }}"
          {{- end }}
          {{- end }}
        ]
        {{- end }}
      }
    }
    {{- end }}
  ]
}
{{- end }}
