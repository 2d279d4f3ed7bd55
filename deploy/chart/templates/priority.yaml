{{- if or .Values.dryRun (not .Values.priorityClassName) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "loadline.priorityClass" . }}
  labels: {{- include "loadline.labels" (list . "priority") | nindent 4 }}
{{- if .Values.dryRun }}
description: loadline in a dry run waits for room, and takes no other pod's place.
# With a higher value its pods would take the room that another pod has preempted for, which would then preempt again.
value: 0
preemptionPolicy: Never
{{- else }}
description: loadline must run when the cluster is full, because it is what makes room.
# The highest below Kubernetes' own classes.
value: 1000000000
preemptionPolicy: PreemptLowerPriority
{{- end }}
{{- end }}
