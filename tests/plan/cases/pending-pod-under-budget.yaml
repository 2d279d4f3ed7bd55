# A pod cannot pull its image, so its phase is Pending. The API server evicts such a pod whatever its budget says
# (seen on the sandbox: 201).
# Right:   n1 is removed: -0.10.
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
  containers: [{ name: search, image: "search:1.0", resources: { requests: { cpu: "5", memory: 4Gi } } }]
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
    node.kubernetes.io/instance-type: small
status: { allocatable: { cpu: "2", memory: 4Gi, pods: "110" }, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: web-a
  namespace: shop
  labels: { app: web }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: "15c93851", controller: true }]
spec:
  nodeName: n1
  containers: [{ name: web, image: "web:1.0", resources: { requests: { cpu: "250m", memory: 256Mi } } }]
status: { phase: Pending }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: web, namespace: shop, generation: 1 }
spec: { minAvailable: 1, selector: { matchLabels: { app: web } } }
status: { observedGeneration: 1, expectedPods: 1, currentHealthy: 0, desiredHealthy: 1, disruptionsAllowed: 0 }
