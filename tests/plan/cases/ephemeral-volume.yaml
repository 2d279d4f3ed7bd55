# render-a's only volume is a generic ephemeral one on the node's disk, which dies with the pod, and the pod is marked
# safe to evict.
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
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: { name: fast }
provisioner: lvm.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: Pod
metadata:
  name: render-a
  namespace: shop
  labels: { app: render }
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: render, uid: "945c996a", controller: true }]
  uid: "1a2b"
  annotations: { cluster-autoscaler.kubernetes.io/safe-to-evict: "true" }
spec:
  nodeName: n1
  volumes: [{ name: scratch, ephemeral: { volumeClaimTemplate: { spec: { accessModes: [ReadWriteOnce], storageClassName: fast, resources: { requests: { storage: 10Gi } } } } } }]
  containers: [{ name: render, image: "render:1.0", resources: { requests: { cpu: "250m", memory: 256Mi } } }]
status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: render-a-scratch
  namespace: shop
  ownerReferences: [{ apiVersion: v1, kind: Pod, name: render-a, uid: "1a2b", controller: true }]
spec: { accessModes: [ReadWriteOnce], storageClassName: fast, resources: { requests: { storage: 10Gi } }, volumeName: scratch }
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: scratch }
spec:
  capacity: { storage: 10Gi }
  accessModes: [ReadWriteOnce]
  storageClassName: fast
  claimRef: { namespace: shop, name: render-a-scratch }
  csi: { driver: lvm.example.com, volumeHandle: scratch }
  nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key: kubernetes.io/hostname, operator: In, values: [n1] }] }] } }
