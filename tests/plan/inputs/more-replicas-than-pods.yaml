# A dump has one pod of web, and the next release asks for six.
# Right:   Room for five more pods, or a warning that replicas is ignored.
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
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: web-5d9, uid: "2104fd2c", controller: true }]
spec:
  nodeName: n1
  containers: [{ name: web, image: "web:1.0", resources: { requests: { cpu: "1500m", memory: 256Mi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: shop }
spec:
  replicas: 6
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers: [{ name: web, image: "web:1.0", resources: { requests: { cpu: "1500m", memory: 256Mi } } }]
