{{- /* Templates, since Helm never upgrades what is in crds/. They are kept, so an uninstall deletes no CapacityPool. */ -}}
{{- if .Values.crds.install }}
{{- $added := dict
  "labels" (include "loadline.labels" (list . "crds") | fromYaml)
  "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
{{- range regexSplit "(?m)^---$" (.Files.Get "files/crds.yaml") -1 }}
{{- with fromYaml . }}
---
{{ merge . (dict "metadata" $added) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
