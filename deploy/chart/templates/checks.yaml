{{- /* Faults that span several values, or that the schema could only report obscurely. */ -}}
{{- $nats := .Values.nats -}}
{{- if ne (len (.Values.provider | default dict)) 1 -}}
{{- fail "name one provider: set provider.digitalocean.clusterId, or provider.civo.clusterId and provider.civo.region" -}}
{{- end -}}
{{- if eq (empty .Values.token.existingSecret) (empty .Values.token.value) -}}
{{- fail "give the cloud's token once: set token.existingSecret or token.value" -}}
{{- end -}}
{{- if not (or .Values.dryRun (include "loadline.hasCostLimit" .)) -}}
{{- fail "dryRun=false needs maxHourlyCost, the most that the cluster's nodes may cost an hour: add --set-string maxHourlyCost=25, or maxHourlyCost=none for no limit" -}}
{{- end -}}
{{- $workloads := include "loadline.workloads" . | fromYaml -}}
{{- range $name, $_ := .Values.services -}}
{{- if not (hasKey $workloads $name) -}}
{{- fail (printf "services.%s is not one of %s" $name (keys $workloads | sortAlpha | join ", ")) -}}
{{- end -}}
{{- end -}}
{{- range $name, $_ := $nats.publishers -}}
{{- if or (hasKey $workloads $name) (has $name (list "reader" "publisher" "route")) -}}
{{- fail (printf "nats.publishers.%s is the name of one of the chart's own users" $name) -}}
{{- end -}}
{{- end -}}
{{- if $nats.external.url -}}
{{- if $nats.publishers -}}
{{- fail "nats.publishers is for the chart's own NATS: make those users in yours" -}}
{{- end -}}
{{- if and (ne $nats.external.login "none") (not $nats.existingSecret) -}}
{{- fail "nats.external.url needs nats.existingSecret, or nats.external.login=none" -}}
{{- end -}}
{{- else -}}
{{- if $nats.external.tls.existingSecret -}}
{{- fail "nats.external.tls needs nats.external.url: the chart's own NATS has no TLS" -}}
{{- end -}}
{{- if lt (include "loadline.mebibytes" $nats.storage.size | atoi) (add 16 (mul 2 (include "loadline.mebibytes" $nats.maxBytes))) -}}
{{- fail "nats.storage.size must be at least twice nats.maxBytes plus 16Mi, to leave room for replication and the leases" -}}
{{- end -}}
{{- end -}}
{{- if and $nats.external.tls.clientCertificate (not $nats.external.tls.existingSecret) -}}
{{- fail "nats.external.tls.clientCertificate needs nats.external.tls.existingSecret" -}}
{{- end -}}
{{- if and .Values.workloads.configSecret (or .Values.compact (not $nats.external.url)) -}}
{{- fail "workloads.configSecret needs compact=false, and the NATS that the members use in nats.external.url" -}}
{{- end -}}
