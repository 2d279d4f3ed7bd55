# Two running pods share one ReadWriteOnce block volume, which works because they share a node. No other node has room
# for both.
# Right:   n1 is kept. The disk attaches to one node only, so a pod on a second node would never start.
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
spec: { sizes: [medium], labels: { region: fra1 } }
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: disk }
spec:
  capacity: { storage: 10Gi }
  accessModes: [ReadWriteOnce]
  storageClassName: block
  claimRef: { namespace: shop, name: uploads }
  csi: { driver: dobs.csi.digitalocean.com, volumeHandle: disk }
  nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key: region, operator: In, values: [fra1] }] }] } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: uploads
  namespace: shop
spec: { accessModes: [ReadWriteOnce], storageClassName: block, resources: { requests: { storage: 10Gi } }, volumeName: disk }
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
    region: fra1
status: { allocatable: { cpu: "4", memory: 8Gi, pods: "110" }, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: blog-a
  namespace: shop
  labels: { app: blog }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: blog, uid: "c0155143", controller: true }]
spec:
  nodeName: n1
  volumes: [{ name: data, persistentVolumeClaim: { claimName: uploads } }]
  containers: [{ name: blog, image: "blog:1.0", resources: { requests: { cpu: "1200m", memory: 256Mi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: thumbs-a
  namespace: shop
  labels: { app: thumbs }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: thumbs, uid: "0a1af386", controller: true }]
spec:
  nodeName: n1
  volumes: [{ name: data, persistentVolumeClaim: { claimName: uploads } }]
  containers: [{ name: thumbs, image: "thumbs:1.0", resources: { requests: { cpu: "1200m", memory: 256Mi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Node
metadata:
  name: n2
  labels:
    kubernetes.io/hostname: n2
    kubernetes.io/os: linux
    loadline.dev/pool: general
    node.kubernetes.io/instance-type: medium
    region: fra1
status: { allocatable: { cpu: "4", memory: 8Gi, pods: "110" }, conditions: [{ type: Ready, status: "True" }] }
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
  nodeName: n2
  containers: [{ name: search, image: "search:1.0", resources: { requests: { cpu: "2500m", memory: 256Mi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Node
metadata:
  name: n3
  labels:
    kubernetes.io/hostname: n3
    kubernetes.io/os: linux
    loadline.dev/pool: general
    node.kubernetes.io/instance-type: medium
    region: fra1
status: { allocatable: { cpu: "4", memory: 8Gi, pods: "110" }, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: search-b
  namespace: shop
  labels: { app: search }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: search, uid: "b4f0dba7", controller: true }]
  annotations: { loadline.dev/do-not-disrupt: "true" }
spec:
  nodeName: n3
  containers: [{ name: search, image: "search:1.0", resources: { requests: { cpu: "2500m", memory: 256Mi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
