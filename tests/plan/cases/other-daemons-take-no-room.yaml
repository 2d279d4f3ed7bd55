# Every node runs a 600m pod of a DaemonSet-like controller, marked with the annotation that docs/reference/resources.md says
# makes it a DaemonSet's pod.
# Right:   One medium node: 0.18.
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
spec: { scaleDown: { policy: Never } }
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
spec:
  nodeName: anchor
  containers: [{ name: search, image: "search:1.0", resources: { requests: { cpu: "7", memory: 4Gi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: agent-a
  namespace: shop
  labels: { app: agent }
  ownerReferences: [{ apiVersion: example.com/v1, kind: NodeAgent, name: agent, uid: "268b9c9d", controller: true }]
  annotations: { cluster-autoscaler.kubernetes.io/daemonset-pod: "true" }
spec:
  nodeName: anchor
  containers: [{ name: agent, image: "agent:1.0", resources: { requests: { cpu: "600m", memory: 256Mi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: web-0
  namespace: shop
  labels: { app: web }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: "15c93851", controller: true }]
spec:
  containers: [{ name: web, image: "web:1.0", resources: { requests: { cpu: "1800m", memory: 256Mi } } }]
status: { phase: Pending }
