{{- if not .Values.nats.external.url }}
{{- $it := list . "nats" }}
{{- $name := printf "%s-nats" (include "loadline.name" .) }}
{{- $servers := int .Values.nats.replicas }}
{{- $domain := printf "%s-routes.%s.svc:6222" $name .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "loadline.metadata" $it | nindent 2 }}
  annotations: {{- include "loadline.natsReplicas" . | nindent 4 }}
data:
  nats.conf: | {{- include "loadline.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "loadline.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "loadline.selector" $it | nindent 4 }}
  ports:
    - { name: client, port: 4222, targetPort: client, appProtocol: tcp }
---
apiVersion: v1
kind: Service
metadata: {{- include "loadline.metadata" (list . "nats-routes") | nindent 2 }}
spec:
  clusterIP: None
  # The servers must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector: {{- include "loadline.selector" $it | nindent 4 }}
  ports:
    - { name: route, port: 6222, targetPort: route, appProtocol: tcp }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "loadline.metadata" $it | nindent 2 }}
  annotations: {{- include "loadline.natsReplicas" . | nindent 4 }}
spec:
  replicas: {{ $servers }}
  serviceName: {{ $name }}-routes
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "loadline.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "loadline.labels" $it | nindent 8 }}
      annotations:
        {{- $annotations := dict "checksum/config" (include "loadline.natsConfig" . | sha256sum) }}
        {{- if eq $servers 1 }}
        {{- /* Evicting the only server would stop the drain that evicts it. */}}
        {{- $_ := set $annotations "loadline.dev/do-not-disrupt" "true" }}
        {{- end }}
        {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- include "loadline.pod" $it | nindent 6 }}
      automountServiceAccountToken: false
      # One server to a node where there are enough nodes. Unlike anti-affinity, this also starts where there are not.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- include "loadline.selector" $it | nindent 14 }}
      containers:
        - name: nats
          {{- include "loadline.image" (list .Values.nats.image "") | nindent 10 }}
          {{- include "loadline.container" . | nindent 10 }}
          args: [--config, /etc/nats/nats.conf, --name, $(POD_NAME)]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            {{- range include "loadline.natsKeys" . | fromYamlArray }}
            - name: {{ include "loadline.passwordVariable" . }}
              valueFrom: { secretKeyRef: { name: {{ include "loadline.natsSecret" $ | quote }}, key: {{ . }} } }
            {{- end }}
            {{- if gt $servers 1 }}
            {{- $routes := list }}
            {{- range until $servers }}
            {{- $routes = append $routes (printf "nats://route:$(PASSWORD_ROUTE)@%s-%d.%s" $name . $domain) }}
            {{- end }}
            - name: ROUTES
              value: {{ toJson $routes | squote }}
            {{- end }}
          ports:
            - { name: client, containerPort: 4222 }
            - { name: route, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          # A server that has moved counts toward the budget only once it has caught up.
          startupProbe:
            httpGet: { path: /started, port: 8223 }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: { path: /ready, port: 8223 }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /alive, port: 8223 }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.nats.resources | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
            - { name: tls, mountPath: /run/secrets/tls, readOnly: true }
            - { name: journal, mountPath: /var/lib/nats }
        # The kubelet cannot reach the pod's loopback, and NATS's image has no program for an exec probe.
        - name: health
          {{- include "loadline.image" (list .Values.image .Chart.AppVersion) | nindent 10 }}
          {{- include "loadline.container" . | nindent 10 }}
          args:
            - nats-health
            - --listen=0.0.0.0:8223
            - --monitor=127.0.0.1:8222
            - --own=$(POD_NAME).{{ $domain }}
            {{- range until $servers }}
            - {{ $name }}-{{ . }}.{{ $domain }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          ports:
            - { name: health, containerPort: 8223 }
          resources: {{- toYaml .Values.resources | nindent 12 }}
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
        - name: tls
          secret: { secretName: {{ include "loadline.tlsSecret" . | quote }} }
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: journal
        labels: {{- include "loadline.selector" $it | nindent 10 }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nats.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          {{- /* Kubernetes lets a claim grow, but not the template that it was made from. */}}
          {{- $size := .Values.nats.storage.size }}
          {{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
          {{- $size = (first .spec.volumeClaimTemplates).spec.resources.requests.storage }}
          {{- end }}
          requests: { storage: {{ $size }} }
---
{{ include "loadline.budget" $it }}
{{- end }}
