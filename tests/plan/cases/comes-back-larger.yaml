# ledger starts with 3 CPUs, and was resized in place to 200m once warm. An evicted pod comes back with the template's
# 3 CPUs.
# Right:   n1 is kept, as anchor has only 1 CPU free.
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
apiVersion: v1
kind: Node
metadata:
  name: anchor
  labels:
    kubernetes.io/hostname: anchor
    kubernetes.io/os: linux
    loadline.dev/pool: general
    node.kubernetes.io/instance-type: large
status: { allocatable: { cpu: "8", memory: 16Gi, pods: "110" }, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: search-a
  namespace: shop
  labels: { app: search }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: search, uid: "b4f0dba7", controller: true }]
  annotations: { loadline.dev/do-not-disrupt: "true" }
spec:
  nodeName: anchor
  containers: [{ name: search, image: "search:1.0", resources: { requests: { cpu: "7", memory: 4Gi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels:
    kubernetes.io/hostname: n1
    kubernetes.io/os: linux
    loadline.dev/pool: general
    node.kubernetes.io/instance-type: medium
status: { allocatable: { cpu: "4", memory: 8Gi, pods: "110" }, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: { name: ledger, namespace: shop }
spec:
  replicas: 1
  selector: { matchLabels: { app: ledger } }
  template:
    metadata: { labels: { app: ledger } }
    spec:
      containers: [{ name: ledger, image: "ledger:1.0", resources: { requests: { cpu: "3", memory: 1Gi } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: ledger-a
  namespace: shop
  labels: { app: ledger }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: ledger, uid: "c07ba4bc", controller: true }]
spec:
  nodeName: n1
  containers: [{ name: ledger, image: "ledger:1.0", resources: { requests: { cpu: "200m", memory: 1Gi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
