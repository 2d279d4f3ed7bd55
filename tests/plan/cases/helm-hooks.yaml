# helm template prints test pods, which an install does not create.
# Right:   One small node, for web: 0.10.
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
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: shop }
spec:
  replicas: 1
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers: [{ name: web, image: "web:1.0", resources: { requests: { cpu: "1500m", memory: 256Mi } } }]
---
apiVersion: v1
kind: Pod
metadata: { name: smoke, namespace: shop, annotations: { helm.sh/hook: test } }
spec:
  restartPolicy: Never
  containers: [{ name: smoke, image: "smoke:1.0", resources: { requests: { cpu: "1", memory: 256Mi } } }]
