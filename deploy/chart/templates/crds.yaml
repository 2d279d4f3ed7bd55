{{- /* Templates, since Helm never upgrades what is in crds/. They are kept, so an uninstall deletes no CapacityPool. */ -}}
{{- if .Values.crds.install }}
{{- $added := dict
  "labels" (include "loadline.labels" (list . "crds") | fromYaml)
  "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
{{- range regexSplit "(?m)^---$" (.Files.Get "files/crds.yaml") -1 }}
{{- with fromYaml . }}
{{- $found := lookup .apiVersion .kind "" .metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $found }}
{{- $isOurs := and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- if or (not $found) $isOurs }}
---
{{ merge . (dict "metadata" $added) | toYaml }}
{{- else if ne (toJson (first $found.spec.versions).schema) (toJson (first .spec.versions).schema) }}
{{- /* Helm refuses to change what it does not own, and an older CRD would drop newer fields without a word. */}}
{{- fail (printf "the CRD %s was applied apart from this release, and is of another version; run this version's `loadline crds | kubectl apply --server-side --force-conflicts -f -` first" .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
