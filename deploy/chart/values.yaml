# Name one provider. digitalocean and civo also take apiUrl.
provider: {}
#  digitalocean: { clusterId: "…" }
#  civo: { clusterId: "…", region: LON1 }
#  clusterApi: { clusterName: "…", namespace: "…", ignoreAutoscalerAnnotations: false }

# The cloud's token: a Secret of yours, or else a value, from which the chart makes one.
# For clusterApi it is the management cluster's kubeconfig, and is left out if the objects are in this cluster.
token:
  existingSecret: ""
  key: token
  value: ""

# Decide and record everything, and change nothing.
dryRun: true

# The most that the cluster's nodes may cost an hour: a quoted amount such as "25", or none. Only a dry run may omit it.
maxHourlyCost: ""

# This cluster's name in the journal. Changing it starts a new journal.
clusterName: main

# As in loadline.yaml, for example { lease: 15s }.
periods: {}

# The limits on demand events, as in loadline.yaml, for example { perMinute: 600 }.
demands: {}

# hpa-federator, which scales workloads. Turning it off also takes away its RBAC rules to write them.
workloads:
  enabled: true
  # Further RBAC rules for it, such as one to read a custom kind of workload.
  extraRules: []
  # As in loadline.yaml. Each kind needs get, list, watch and patch in `extraRules`.
  hpaKinds: []
  # The servers that autoscalers may query, such as [{ name: main, url: "http://prometheus.monitoring:9090" }].
  prometheus: []
  # For federation: a Secret with a loadline.yaml that names the hub and its members, and their kubeconfigs.
  configSecret: ""

# Run every service in one Deployment, with one ServiceAccount and one NATS user.
compact: false

# Of each Deployment. One replica works, and the others stand by.
replicas: 2

image:
  # Such as registry.example.com/team/loadline. A release's chart names its own; `deploy/image` builds one.
  repository: ""
  # Empty means the chart's appVersion. A digest, if given, decides.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each service holds the cluster's state in memory, so there is no limit that would suit every cluster.
resources:
  requests: { cpu: 10m, memory: 48Mi }

# Replaces `replicas` or `resources` for one Deployment, for example { sizer: { resources: … } }.
services: {}

# Variables for every service, as in a container's `env`: OTEL_*, RUST_LOG, HTTPS_PROXY.
env: []

# These apply to NATS too. A pod that tolerates every taint keeps its node, since a drain could not evict it for good.
podAnnotations: {}
nodeSelector: {}
tolerations:
  - { key: CriticalAddonsOnly, operator: Exists }
# Empty means a class of the chart's own, above every ordinary pod. A dry run always uses one that preempts nothing.
priorityClassName: ""

tenants:
  # Namespaces whose pods pass every budget and limit, besides kube-system and loadline's own.
  exemptNamespaces: []
  # Let a pod name its own tenant, by labels or annotations. Then any pod can bill any tenant.
  trustPods: { enabled: false, orgKey: loadline.dev/org, projectKey: loadline.dev/project }
  credits:
    # A gRPC credit service, such as http://credits.billing:50051. Empty means no check.
    endpoint: ""
    timeout: 2s
    retry: 30s
    failClosed: false
  # For namespaces with the label loadline.dev/admission. A dry run has none.
  webhook:
    enabled: true
    # With Fail, no pod can be created in those namespaces while quota-gate is down.
    failurePolicy: Ignore
    # Without it, each replica makes its own certificate.
    certManager:
      enabled: false
      # Empty means a self-signed Issuer of the chart's own.
      issuerRef: {}

# ValidatingAdmissionPolicies that keep tenants behind their gates, and quota-gate to its work. They need Kubernetes 1.30.
admissionPolicies:
  enabled: true

# CRDs that are there already, and are not this release's, are left to whoever applied them.
crds:
  install: true

# Lets a namespace's admins and editors manage its WorkloadAutoscalers and portraits, and its viewers read them.
userRoles:
  enabled: true

# After an uninstall, a Job removes loadline's taints, cordons and gates. A fresh dry run has none, and needs no Job.
handbackOnUninstall: true

metrics:
  # A Secret whose key `token` holds the bearer token for /metrics. Empty means that a Job makes one.
  existingSecret: ""

# For the Prometheus operator. It sends the token.
podMonitor:
  enabled: false
  labels: {}

nats:
  # 1, 3 or 5, fixed at the install. With `external.url`, the number of copies of the journal.
  replicas: 3
  retention: 90d
  maxBytes: 1Gi
  # A Secret with one key for each NATS user. Empty means that a Job makes one.
  existingSecret: ""
  # A Secret with ca.crt, tls.crt and tls.key for the servers. Empty means that a Job makes one.
  certificateSecret: ""
  # Users that may send demands, each with its namespaces, for example { ci: [build, test] }.
  publishers: {}

  image:
    repository: docker.io/library/nats
    tag: 2.15.1
    digest: ""
    pullPolicy: IfNotPresent
  resources:
    requests: { cpu: 50m, memory: 128Mi }
  # For each server. To grow the volumes later, see docs/guide/install.md. The class cannot change.
  storage:
    size: 5Gi
    className: ""

  external:
    # Your own NATS, in place of the chart's: one URL, or several separated by commas.
    url: ""
    # What each key of `nats.existingSecret` holds: a `password`, or a `credentials` file. `none` needs no Secret.
    login: password
    tls:
      # A Secret with ca.crt, for a private authority.
      existingSecret: ""
      # It also has tls.crt and tls.key, to show to the server.
      clientCertificate: false

networkPolicy:
  enabled: true
  # The ports of the Kubernetes API server, and of the cloud's API.
  apiPorts: [443, 6443]
  # The peers that may connect to port 9090. Empty means any. They still need the token.
  metricsFrom: []
  # Peers other than loadline that may connect to the chart's NATS.
  natsFrom: []
  # Further egress rules for every service. The default lets traces out by OTLP over HTTP.
  extraEgress:
    - ports: [{ port: 4318, protocol: TCP }]
