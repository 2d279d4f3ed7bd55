# An Argo Rollout of six 1-CPU pods, beside a small Deployment.
# Right:   Its pods are counted (one large node, 0.34), or a warning names it, as for a CronJob.
apiVersion: loadline.dev/v1alpha1
kind: SizeCatalog
metadata: { name: prices }
spec:
  sizes:
    - { name: small, hourlyPrice: "0.10", allocatable: { cpu: "2", memory: 4Gi, pods: "110" } }
    - { name: medium, hourlyPrice: "0.18", allocatable: { cpu: "4", memory: 8Gi, pods: "110" } }
    - { name: large, hourlyPrice: "0.34", allocatable: { cpu: "8", memory: 16Gi, pods: "110" } }
---
apiVersion: loadline.dev/v1alpha1
kind: CapacityPool
metadata: { name: general }
spec: {}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: { name: web, namespace: shop }
spec:
  replicas: 6
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers: [{ name: web, image: "web:1.0", resources: { requests: { cpu: "1", memory: 256Mi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: cache, namespace: shop }
spec:
  replicas: 1
  selector: { matchLabels: { app: cache } }
  template:
    metadata: { labels: { app: cache } }
    spec:
      containers: [{ name: cache, image: "cache:1.0", resources: { requests: { cpu: "100m", memory: 256Mi } } }]
