{{- /* RBAC grants whole objects. These narrow it to fields. */ -}}

{{- /* Takes (list $ name). The policy's spec follows it. */ -}}
{{- define "loadline.admissionPolicy" -}}
{{- $name := printf "%s-%s" (include "loadline.name" (first .)) (last .) -}}
{{- $labels := include "loadline.labels" (list (first .) "admission") -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
{{- end }}

{{- /* CEL: these fields are the same in two values. Takes (list new old fields). */ -}}
{{- define "loadline.unchanged" -}}
{{- $tests := list -}}
{{- range last . -}}
{{- $tests = append $tests (printf "%s.?%s == %s.?%s" (first $) . (index $ 1) .) -}}
{{- end -}}
{{- join " && " $tests -}}
{{- end }}

{{- /* CEL: no request is larger in the first of two containers or pod specs than in the second. */ -}}
{{- define "loadline.noLarger" -}}
['cpu', 'memory'].all(name, quantity({{ first . }}.?resources.?requests[?name].orValue('0')).compareTo(quantity({{ last . }}.?resources.?requests[?name].orValue('0'))) <= 0)
{{- end }}

{{- /* `dig` allows for `--reuse-values` from a release that lacked the value. */ -}}
{{- if dig "enabled" true (.Values.admissionPolicies | default dict) }}
{{- $name := include "loadline.name" . }}
{{- $account := printf "system:serviceaccount:%s:%s-%s" .Release.Namespace $name (ternary "all" "quota-gate" (eq .Values.compact true)) }}
{{- $isQuotaGate := printf "request.userInfo.username == '%s'" $account }}
{{- /* `handback` needs the first right, and whoever has the second could raise the budget anyway. */}}
{{- $isOperator := "authorizer.group('').resource('nodes').check('patch').allowed() || authorizer.group('loadline.dev').resource('tenants').check('patch').allowed()" }}
{{- $sameMetadata := include "loadline.unchanged" (list "object.metadata" "oldObject.metadata" (list "labels" "annotations" "ownerReferences" "finalizers")) }}
---
{{ include "loadline.admissionPolicy" (list . "pod-edits") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE] }
  matchConditions:
    - { name: by-quota-gate, expression: {{ quote $isQuotaGate }} }
    {{- if .Values.compact }}
    # The one account is scaler-executor's too, and the next policy is for that.
    - { name: not-a-release, expression: "!has(oldObject.spec.nodeName) || request.?subResource.orValue('') == 'status'" }
    {{- end }}
  variables:
    - { name: gates, expression: "has(object.spec.schedulingGates) ? object.spec.schedulingGates : []" }
    - { name: oldGates, expression: "has(oldObject.spec.schedulingGates) ? oldObject.spec.schedulingGates : []" }
    - { name: tolerations, expression: "has(object.spec.tolerations) ? object.spec.tolerations : []" }
    - { name: oldTolerations, expression: "has(oldObject.spec.tolerations) ? oldObject.spec.tolerations : []" }
  validations:
    - message: quota-gate may not change a pod that has a node
      expression: "!has(oldObject.spec.nodeName)"
    # With the next two, these are all the fields that Kubernetes lets an update change.
    - message: quota-gate may change only a pod's gate, its tenant's toleration and its conditions
      expression: >-
        {{ $sameMetadata }} &&
        {{ include "loadline.unchanged" (list "object.spec" "oldObject.spec" (list "containers" "initContainers" "activeDeadlineSeconds" "terminationGracePeriodSeconds" "nodeSelector" "affinity")) }} &&
        {{ include "loadline.unchanged" (list "object.status" "oldObject.status" (list "phase" "podIP" "podIPs" "nominatedNodeName")) }}
    - message: quota-gate may remove only its own gate
      expression: variables.oldGates.all(gate, gate.name == 'loadline.dev/budget' || gate in variables.gates)
    - message: quota-gate may add only a tenant's toleration
      expression: variables.tolerations.all(it, it in variables.oldTolerations || it.?key.orValue('') == 'loadline.dev/tenant')
---
{{ include "loadline.admissionPolicy" (list . "pod-releases") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE] }
  matchConditions:
    - name: by-scaler-executor
      {{- if .Values.compact }}
      expression: {{ printf "%s && has(oldObject.spec.nodeName)" $isQuotaGate | quote }}
      {{- else }}
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s-scaler-executor'" .Release.Namespace $name | quote }}
      {{- end }}
  variables:
    - { name: ours, expression: "['pod-template-hash', 'loadline.dev/released']" }
    - { name: labels, expression: "object.metadata.?labels.orValue({})" }
    - { name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})" }
    - { name: costs, expression: "['controller.kubernetes.io/pod-deletion-cost', 'loadline.dev/deletion-cost']" }
    - { name: annotations, expression: "object.metadata.?annotations.orValue({})" }
    - { name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})" }
  validations:
    - message: scaler-executor may only set a pod's deletion cost, release it from its ReplicaSet, and give it back
      expression: >-
        object.spec == oldObject.spec &&
        {{ include "loadline.unchanged" (list "object.metadata" "oldObject.metadata" (list "finalizers")) }} &&
        variables.annotations.all(key, key in variables.costs || variables.oldAnnotations[?key] == variables.annotations[?key]) &&
        variables.oldAnnotations.all(key, key in variables.costs || key in variables.annotations) &&
        variables.labels.all(key, key in variables.ours || variables.oldLabels[?key] == variables.labels[?key]) &&
        variables.oldLabels.all(key, key in variables.ours || key in variables.labels) &&
        object.metadata.?ownerReferences.orValue([]).filter(owner, owner.kind != 'Deployment') ==
        oldObject.metadata.?ownerReferences.orValue([]).filter(owner, owner.kind != 'Deployment')
{{- if not .Values.priorityClassName }}
---
{{ include "loadline.admissionPolicy" (list . "priority-class") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE] }
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote .Release.Namespace }}] }
  validations:
    - message: the PriorityClass {{ $name }} is for loadline's own pods
      expression: object.spec.?priorityClassName.orValue('') != '{{ $name }}'
{{- end }}
{{- if include "loadline.hasWebhook" . }}
---
{{ include "loadline.admissionPolicy" (list . "webhook-edits") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - { name: by-quota-gate, expression: {{ quote $isQuotaGate }} }
  validations:
    - message: quota-gate may change only the caBundle of its webhook
      expression: >-
        {{ $sameMetadata }} &&
        has(object.webhooks) && size(object.webhooks) == size(oldObject.webhooks) &&
        object.webhooks.all(hook, oldObject.webhooks.exists(old,
        {{ include "loadline.unchanged" (list "hook" "old" (list "name" "rules" "namespaceSelector" "objectSelector" "matchConditions" "matchPolicy" "failurePolicy" "reinvocationPolicy" "sideEffects" "timeoutSeconds" "admissionReviewVersions")) }} &&
        {{ include "loadline.unchanged" (list "hook.clientConfig" "old.clientConfig" (list "service" "url")) }}))
---
{{ include "loadline.admissionPolicy" (list . "gate-removal") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE] }
  matchConditions:
    - name: removes-the-gate
      expression: >-
        oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'loadline.dev/budget') &&
        !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'loadline.dev/budget')
  validations:
    - message: the gate loadline.dev/budget is removed when the pod's tenant can pay for it
      expression: {{ printf "%s || %s" $isQuotaGate $isOperator | quote }}
---
{{ include "loadline.admissionPolicy" (list . "node-name") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE] }
    namespaceSelector:
      matchExpressions:
        - { key: loadline.dev/admission, operator: In, values: [gate] }
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "loadline.exemptNamespaces" . }} }
  validations:
    # No right excuses it, since a controller creates pods from a tenant's template with its own rights.
    - message: a pod with spec.nodeName would pass its tenant's budget; use a nodeSelector or node affinity
      expression: "!has(object.spec.nodeName) || 'system:nodes' in request.userInfo.groups"
---
{{ include "loadline.admissionPolicy" (list . "resize") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods/resize], operations: [UPDATE] }
    namespaceSelector:
      matchExpressions:
        - { key: loadline.dev/admission, operator: In, values: [gate] }
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "loadline.exemptNamespaces" . }} }
  variables:
    - { name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])" }
    - { name: oldContainers, expression: "oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])" }
  validations:
    - message: a pod that grows in place would pass its tenant's budget; replace it with a larger one
      expression: >-
        {{ include "loadline.noLarger" (list "object.spec" "oldObject.spec") }} &&
        variables.containers.all(now, variables.oldContainers.exists(old,
        old.name == now.name && {{ include "loadline.noLarger" (list "now" "old") }})) ||
        {{ $isOperator }}
---
{{ include "loadline.admissionPolicy" (list . "gate-label") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [UPDATE]
  matchConditions:
    - name: opts-out
      expression: >-
        oldObject.metadata.?labels[?'loadline.dev/admission'].orValue('') == 'gate' &&
        object.metadata.?labels[?'loadline.dev/admission'].orValue('') != 'gate'
  validations:
    - message: only whoever may patch Tenants or nodes may take the label loadline.dev/admission=gate off a namespace
      expression: {{ quote $isOperator }}
{{- end }}
{{- if not .Values.nats.external.url }}
---
{{ include "loadline.admissionPolicy" (list . "nats-replicas") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE] }
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ quote .Release.Namespace }} }
  variables:
    - { name: before, expression: "oldObject.metadata.?annotations[?'loadline.dev/nats-replicas'].orValue('')" }
    - { name: after, expression: "object.metadata.?annotations[?'loadline.dev/nats-replicas'].orValue('')" }
  validations:
    # For a tool that applies rendered manifests, which the chart's own check cannot stop.
    - message: nats.replicas cannot change, as the journal cannot be moved; docs/guide/install.md says how to start a new one
      expression: "variables.before == '' || variables.after == '' || variables.before == variables.after"
{{- end }}
{{- end }}
