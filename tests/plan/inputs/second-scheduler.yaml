# The pod names a second copy of kube-scheduler, as the JupyterHub chart's user pods do by default. A documented
# limit, with no setting to lift it.
# Right:   One small node, at least once the operator has vouched for that scheduler.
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
kind: StatefulSet
metadata: { name: notebook, namespace: shop }
spec:
  replicas: 1
  serviceName: notebook
  selector: { matchLabels: { app: notebook } }
  template:
    metadata: { labels: { app: notebook } }
    spec:
      schedulerName: hub-packer
      containers: [{ name: notebook, image: "notebook:1.0", resources: { requests: { cpu: "1", memory: 256Mi } } }]
