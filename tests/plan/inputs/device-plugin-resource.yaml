# A device plugin gives every node 20 example.com/fuse, as the real node shows. (A SizeCatalog entry for each
# size gets round it.)
# Right:   One more s-2vcpu-4gb. At the least, advice to name the resource in a SizeCatalog.
apiVersion: loadline.dev/v1alpha1
kind: CapacityPool
metadata: { name: general }
spec: { sizes: [s-2vcpu-4gb] }
---
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels:
    kubernetes.io/hostname: n1
    kubernetes.io/os: linux
    loadline.dev/pool: general
    node.kubernetes.io/instance-type: s-2vcpu-4gb
status: { allocatable: { cpu: "2", memory: 4Gi, pods: "110", example.com/fuse: "20" }, conditions: [{ type: Ready, status: "True" }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: mount, namespace: shop }
spec:
  replicas: 2
  selector: { matchLabels: { app: mount } }
  template:
    metadata: { labels: { app: mount } }
    spec:
      containers: [{ name: mount, image: "mount:1.0", resources: { requests: { cpu: "1500m", memory: 256Mi }, limits: { example.com/fuse: 1 } } }]
