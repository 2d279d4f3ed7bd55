{{/* Short enough to leave room for the longest suffix within 63 characters. */}}
{{- define "loadline.name" -}}
{{- contains "loadline" .Release.Name | ternary .Release.Name (printf "%s-loadline" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list $ component), as do the next two. */}}
{{- define "loadline.selector" -}}
app.kubernetes.io/part-of: loadline
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "loadline.labels" -}}
{{ include "loadline.selector" . }}
app.kubernetes.io/name: loadline
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | replace "+" "_" | quote }}
{{- end }}

{{- define "loadline.metadata" -}}
name: {{ include "loadline.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "loadline.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list image defaultTag). */}}
{{- define "loadline.image" -}}
{{- $image := first . -}}
image: "{{ $image.repository }}:{{ $image.tag | default (last .) }}{{ with $image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* Empty if Cluster API's objects are in this cluster. */}}
{{- define "loadline.tokenSecret" -}}
{{- if or (not .Values.provider.clusterApi) .Values.token.existingSecret .Values.token.value -}}
{{- .Values.token.existingSecret | default (printf "%s-token" (include "loadline.name" .)) -}}
{{- end -}}
{{- end }}

{{/* Empty if NATS needs no login. */}}
{{- define "loadline.natsSecret" -}}
{{- if not .Values.nats.external.url -}}
{{- .Values.nats.existingSecret | default (printf "%s-nats-credentials" (include "loadline.name" .)) -}}
{{- else if ne .Values.nats.external.login "none" -}}
{{- .Values.nats.existingSecret -}}
{{- end -}}
{{- end }}

{{/* The brackets allow for `--reuse-values` from a release that had no `metrics`. */}}
{{- define "loadline.metricsSecret" -}}
{{- (.Values.metrics).existingSecret | default (printf "%s-metrics-token" (include "loadline.name" .)) -}}
{{- end }}

{{/* The Secret with NATS's authority, and for the chart's own servers, their certificate. Empty if there is none. */}}
{{- define "loadline.tlsSecret" -}}
{{- if .Values.nats.external.url -}}
{{- .Values.nats.external.tls.existingSecret -}}
{{- else -}}
{{- .Values.nats.certificateSecret | default (printf "%s-nats-certificate" (include "loadline.name" .)) -}}
{{- end -}}
{{- end }}

{{/* The Secrets that a Job fills, by component, each with the Job's last arguments. */}}
{{- define "loadline.generatedSecrets" -}}
{{- if not (or .Values.nats.external.url .Values.nats.existingSecret) }}
nats-credentials: {{- include "loadline.natsKeys" . | nindent 2 }}
{{- end }}
{{- if not (or .Values.nats.external.url .Values.nats.certificateSecret) }}
nats-certificate: ["--certificate-for={{ include "loadline.name" . }}-nats"]
{{- end }}
{{- if not (.Values.metrics).existingSecret }}
metrics-token: [token]
{{- end }}
{{- end }}

{{/* A dry run has a class of its own, since a class's value and preemptionPolicy cannot change. */}}
{{- define "loadline.priorityClass" -}}
{{- if .Values.dryRun -}}
{{- include "loadline.name" . }}-dry-run
{{- else -}}
{{- .Values.priorityClassName | default (include "loadline.name" .) -}}
{{- end -}}
{{- end }}

{{/* The Deployments by name, each with its rights: one for each service, or `all` with the rights of all. */}}
{{- define "loadline.workloads" -}}
{{- $workloads := dict -}}
{{- $services := .Files.Get "files/services.yaml" | fromYaml -}}
{{- $federator := get $services "hpa-federator" -}}
{{- $_ := set $federator "rules" (concat $federator.rules .Values.workloads.extraRules) -}}
{{- if not .Values.workloads.enabled -}}
{{- $_ := unset $services "hpa-federator" -}}
{{- end -}}
{{- range $service, $may := $services -}}
{{- $name := ternary "all" $service (eq $.Values.compact true) -}}
{{- $had := get $workloads $name | default (dict "subjects" dict "rules" list) -}}
{{- $_ := set $workloads $name (dict
  "subjects" (set $had.subjects $service $may.subject)
  "rules" (concat $had.rules ($may.rules | default list) (ternary list ($may.liveRules | default list) $.Values.dryRun))
  "streams" (or $had.streams $may.streams)
  "cloud" (or $had.cloud $may.cloud)) -}}
{{- end -}}
{{- toYaml $workloads -}}
{{- end }}

{{/* What every pod has. Takes (list $ component). */}}
{{- define "loadline.pod" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "loadline.name" $root }}-{{ last . }}
{{- /* The chart's own class is gone by the time that this Job runs. */}}
{{- if ne (last .) "handback" }}
priorityClassName: {{ include "loadline.priorityClass" $root | quote }}
{{- end }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- $tolerations := $root.Values.tolerations | default list }}
{{- if and (not $root.Values.dryRun) (has (last .) (list "scaler-executor" "all")) }}
{{- /* It holds a new node by cordoning it, and needs no other pod to remove a cordon that has lapsed. */}}
{{- $tolerations = prepend $tolerations (dict "key" "node.kubernetes.io/unschedulable" "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}
{{- if eq (last .) "handback" }}
{{- $tolerations = concat $tolerations (list (dict "key" "node.kubernetes.io/unschedulable" "operator" "Exists") (dict "key" "loadline.dev/removing" "operator" "Exists")) }}
{{- end }}
{{- with $tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $root.Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "loadline.container" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Takes (list $ component). A pod that is not ready does no work, so it never holds up a drain. */}}
{{- define "loadline.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "loadline.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "loadline.selector" . | nindent 6 }}
{{- end }}

{{/* Takes a quantity of storage. */}}
{{- define "loadline.mebibytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- divf (mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[A-Za-z]*$" .))) 1048576 | int64 -}}
{{- end }}

{{/* Takes a period, such as 1m30s. */}}
{{- define "loadline.milliseconds" -}}
{{- $units := dict "ms" 1 "s" 1e3 "m" 6e4 "h" 36e5 "d" 864e5 -}}
{{- $sum := 0.0 -}}
{{- range regexFindAll "[0-9.]+[a-z]+" . -1 -}}
{{- $sum = addf $sum (mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[a-z]+$" .))) -}}
{{- end -}}
{{- minf $sum 1e18 | int64 -}}
{{- end }}

{{/* Fails unless the period is in its range. Takes (list name period least most). */}}
{{- define "loadline.checkPeriod" -}}
{{- $ms := list -}}
{{- range rest . }}{{ $ms = append $ms (include "loadline.milliseconds" . | int64) }}{{ end -}}
{{- if or (lt (first $ms) (index $ms 1)) (gt (first $ms) (last $ms)) -}}
{{- fail (printf "%s is %s, and must be from %s to %s" (first .) (index . 1) (index . 2) (last .)) -}}
{{- end -}}
{{- end }}

{{/* What ties an object to the number of the chart's NATS servers. An admission policy keeps it from changing. */}}
{{- define "loadline.natsReplicas" -}}
loadline.dev/nats-replicas: {{ quote .Values.nats.replicas }}
{{- end }}
