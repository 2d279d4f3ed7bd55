{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "loadline.name" . }}
  labels: {{- include "loadline.labels" (list . "priority") | nindent 4 }}
description: loadline must run when the cluster is full, because it is what makes room.
# The highest below Kubernetes' own classes.
value: 1000000000
preemptionPolicy: PreemptLowerPriority
{{- end }}
