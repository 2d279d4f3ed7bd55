# n1 runs nothing but the pod of an OpenKruise DaemonSet. (The daemonset-pod annotation gets round it.)
# Right:   n1 is removed as Empty: -0.10.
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
apiVersion: apps.kruise.io/v1alpha1
kind: DaemonSet
metadata: { name: agent, namespace: shop }
spec:
  selector: { matchLabels: { app: agent } }
  template:
    metadata: { labels: { app: agent } }
    spec:
      containers: [{ name: agent, image: "agent:1.0", resources: { requests: { cpu: "500m", memory: 256Mi } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: agent-a
  namespace: shop
  labels: { app: agent }
  ownerReferences: [{ apiVersion: apps.kruise.io/v1alpha1, kind: DaemonSet, name: agent, uid: "268b9c9d", controller: true }]
spec:
  nodeName: anchor
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchFields: [{ key: metadata.name, operator: In, values: [anchor] }] }] } } }
  containers: [{ name: agent, image: "agent:1.0", resources: { requests: { cpu: "500m", memory: 256Mi } } }]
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
  name: agent-b
  namespace: shop
  labels: { app: agent }
  ownerReferences: [{ apiVersion: apps.kruise.io/v1alpha1, kind: DaemonSet, name: agent, uid: "268b9c9d", controller: true }]
spec:
  nodeName: n1
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchFields: [{ key: metadata.name, operator: In, values: [n1] }] }] } } }
  containers: [{ name: agent, image: "agent:1.0", resources: { requests: { cpu: "500m", memory: 256Mi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
