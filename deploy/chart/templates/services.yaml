{{- $natsSecret := include "loadline.natsSecret" . }}
{{- $tlsSecret := include "loadline.tlsSecret" . }}
{{- range $name, $may := include "loadline.workloads" . | fromYaml }}
{{- $it := list $ $name }}
{{- $webhook := include "loadline.servesWebhook" $it }}
{{- $issued := and $webhook $.Values.tenants.webhook.certManager.enabled }}
{{- $federation := ternary $.Values.workloads.configSecret "" (eq $name "hpa-federator") }}
{{- $nodesOnly := and (eq $name "all") (not $.Values.workloads.enabled) }}
{{- $own := get ($.Values.services | default dict) $name | default dict }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
spec:
  replicas: {{ dig "replicas" $.Values.replicas $own }}
  # The old pods go even if the new ones never become ready, or a change to `dryRun: true` could leave a live one.
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 0, maxUnavailable: "100%" }
  selector:
    matchLabels: {{- include "loadline.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "loadline.labels" $it | nindent 8 }}
      annotations:
        {{- $sum := dict "checksum/config" (include "loadline.config" $it | sha256sum) }}
        {{- merge $sum ($.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- include "loadline.pod" $it | nindent 6 }}
      automountServiceAccountToken: {{ not (empty $may.rules) }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "loadline.selector" $it | nindent 20 }}
      containers:
        - name: loadline
          {{- include "loadline.image" (list $.Values.image $.Chart.AppVersion) | nindent 10 }}
          {{- include "loadline.container" $ | nindent 10 }}
          args:
            - run
            - {{ $name }}
            - --config={{ empty $federation | ternary "/etc/loadline" "/run/secrets/federation" }}/loadline.yaml
            - --listen=0.0.0.0:9090
            - --metrics-token-file=/run/secrets/metrics/token
            {{- if $nodesOnly }}
            - --nodes-only
            {{- end }}
            {{- if $.Values.dryRun }}
            {{- /* It also holds for a loadline.yaml that the chart did not write. */}}
            - --dry-run
            {{- end }}
          {{- with $.Values.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - { name: http, containerPort: 9090 }
            {{- if $webhook }}
            - { name: webhook, containerPort: 9443 }
            {{- end }}
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- dig "resources" $.Values.resources $own | toYaml | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/loadline, readOnly: true }
            - { name: metrics, mountPath: /run/secrets/metrics, readOnly: true }
            {{- if $issued }}
            - { name: webhook, mountPath: /run/secrets/webhook, readOnly: true }
            {{- end }}
            {{- if $federation }}
            - { name: federation, mountPath: /run/secrets/federation, readOnly: true }
            {{- end }}
            {{- if $natsSecret }}
            - { name: nats, mountPath: /run/secrets/nats, readOnly: true }
            {{- end }}
            {{- if $tlsSecret }}
            - { name: tls, mountPath: /run/secrets/tls, readOnly: true }
            {{- end }}
            {{- if and $may.cloud (include "loadline.tokenSecret" $) }}
            - { name: cloud, mountPath: /run/secrets/cloud, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "loadline.name" $ }}-config
            items: [{ key: {{ $name }}.yaml, path: loadline.yaml }]
        # Optional, so that no service waits for it. Until it is there, nobody gets the metrics.
        - name: metrics
          secret:
            secretName: {{ include "loadline.metricsSecret" $ | quote }}
            items: [{ key: token, path: token }]
            optional: true
        {{- if $issued }}
        # Optional, so that purchases are approved also before cert-manager has a node to run on.
        - name: webhook
          secret: { secretName: {{ include "loadline.name" $ }}-webhook, optional: true }
        {{- end }}
        {{- if $federation }}
        - name: federation
          secret: { secretName: {{ quote $federation }} }
        {{- end }}
        {{- if $natsSecret }}
        - name: nats
          secret:
            secretName: {{ quote $natsSecret }}
            items: [{ key: {{ $name }}, path: login }]
        {{- end }}
        {{- if $tlsSecret }}
        - name: tls
          secret:
            secretName: {{ quote $tlsSecret }}
            {{- if not $.Values.nats.external.url }}
            items: [{ key: ca.crt, path: ca.crt }]
            {{- end }}
        {{- end }}
        {{- if and $may.cloud (include "loadline.tokenSecret" $) }}
        - name: cloud
          secret:
            secretName: {{ include "loadline.tokenSecret" $ | quote }}
            items: [{ key: {{ quote $.Values.token.key }}, path: token }]
        {{- end }}
---
{{ include "loadline.budget" $it }}
{{- end }}
