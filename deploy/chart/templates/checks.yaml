{{- /* Faults that span several values, or that the schema could only report obscurely. */ -}}
{{- $nats := .Values.nats -}}
{{- if ne (len (.Values.provider | default dict)) 1 -}}
{{- fail "name one provider: set provider.digitalocean.clusterId, or provider.civo.clusterId and region, or provider.clusterApi.clusterName and namespace" -}}
{{- end -}}
{{- if and (include "loadline.tokenSecret" .) (eq (empty .Values.token.existingSecret) (empty .Values.token.value)) -}}
{{- fail "give the cloud's token once: set token.existingSecret or token.value" -}}
{{- end -}}
{{- if not (or (contains "/" .Values.image.repository) (and .Values.image.repository (eq .Values.image.pullPolicy "Never"))) -}}
{{- fail "image.repository names no registry: use a release's chart, or build an image with `deploy/image --push REGISTRY/loadline` and set image.repository=REGISTRY/loadline" -}}
{{- end -}}
{{- if not (regexMatch "^([A-Za-z0-9-]+([.:][A-Za-z0-9-]+)+/)?[a-z0-9][a-z0-9._/-]*$" .Values.image.repository) -}}
{{- fail "image.repository is not an image's name: write it in lower case, and put a tag in image.tag and a digest in image.digest" -}}
{{- end -}}
{{- if not $nats.image.repository -}}
{{- fail "nats.image.repository is empty" -}}
{{- end -}}
{{- /* The services would refuse these at their start, by when the old pods have gone. */ -}}
{{- $periods := merge (deepCopy (.Values.periods | default dict)) (dict "alive" "30s" "stale" "90s") -}}
{{- range $key, $period := $periods -}}
{{- $least := ternary "0s" "100ms" (regexMatch "^(batch|after|taintSettle)" $key) -}}
{{- include "loadline.checkPeriod" (list (print "periods." $key) $period $least "30d") -}}
{{- end -}}
{{- if lt (include "loadline.milliseconds" $periods.stale | int64) (include "loadline.milliseconds" $periods.alive | mul 2) -}}
{{- fail (printf "periods.stale (%s) must be at least twice periods.alive (%s)" $periods.stale $periods.alive) -}}
{{- end -}}
{{- range $key, $period := pick .Values.tenants.credits "timeout" "retry" -}}
{{- include "loadline.checkPeriod" (list (print "tenants.credits." $key) $period "100ms" "1h") -}}
{{- end -}}
{{- include "loadline.checkPeriod" (list "nats.retention" $nats.retention "1s" "36500d") -}}
{{- $kinds := list "HorizontalPodAutoscaler.autoscaling" "WorkloadAutoscaler.loadline.dev" -}}
{{- range .Values.workloads.hpaKinds -}}
{{- $kind := printf "%s.%s" .kind .group -}}
{{- if has $kind $kinds }}{{ fail (printf "workloads.hpaKinds: %s is known already" $kind) }}{{ end -}}
{{- $kinds = append $kinds $kind -}}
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
{{- fail "nats.external.tls needs nats.external.url: for the chart's own NATS, set nats.certificateSecret" -}}
{{- end -}}
{{- if lt (include "loadline.mebibytes" $nats.storage.size | atoi) (add 16 (mul 2 (include "loadline.mebibytes" $nats.maxBytes))) -}}
{{- fail "nats.storage.size must be at least twice nats.maxBytes plus 16Mi, to leave room for replication and the leases" -}}
{{- end -}}
{{- /* Only Helm itself can look. It finds nothing when it only renders. */ -}}
{{- $servers := 0 -}}
{{- range until 5 -}}
{{- $name := printf "journal-%s-nats-%d" (include "loadline.name" $) . -}}
{{- $claim := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace $name -}}
{{- if and $claim (not $claim.metadata.deletionTimestamp) -}}
{{- $servers = add1 . -}}
{{- $size := $claim.spec.resources.requests.storage -}}
{{- if lt (include "loadline.mebibytes" $size | atoi) (include "loadline.mebibytes" $nats.storage.size | atoi) -}}
{{- fail (printf `nats.storage.size is %s, but the volume claim %s has %s; grow each first: kubectl -n %s patch pvc %s -p '{"spec":{"resources":{"requests":{"storage":"%s"}}}}'` $nats.storage.size $name $size $.Release.Namespace $name $nats.storage.size) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if and $servers (ne (int $servers) (int $nats.replicas)) -}}
{{- fail (printf "nats.replicas is %v, but the journal is on the volumes of %d, and cannot be moved; docs/guide/install.md says how to start a new one" $nats.replicas $servers) -}}
{{- end -}}
{{- end -}}
{{- if and $nats.external.tls.clientCertificate (not $nats.external.tls.existingSecret) -}}
{{- fail "nats.external.tls.clientCertificate needs nats.external.tls.existingSecret" -}}
{{- end -}}
{{- if and .Values.workloads.configSecret (or .Values.compact (not $nats.external.url)) -}}
{{- fail "workloads.configSecret needs compact=false, and the NATS that the members use in nats.external.url" -}}
{{- end -}}
{{- $servers := list -}}
{{- range .Values.workloads.prometheus -}}
{{- if has .name $servers }}{{ fail (printf "workloads.prometheus: there is a server named %s already" .name) }}{{ end -}}
{{- $servers = append $servers .name -}}
{{- end -}}
