{{- if .Values.podMonitor.enabled }}
{{- $metadata := include "loadline.metadata" (list . "metrics") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- merge $metadata (dict "labels" .Values.podMonitor.labels) | toYaml | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/part-of
  selector:
    matchLabels:
      app.kubernetes.io/part-of: loadline
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      authorization:
        credentials: { name: {{ include "loadline.metricsSecret" . | quote }}, key: token }
{{- end }}
