# A chart is priced with the built-in DigitalOcean sizes. A published description of a DOKS node (2022) shows 512m and
# 590Mi requested by DigitalOcean's own DaemonSets, which no chart contains.
# Right:   Room is left for them, or a warning says that it is not. With 512m gone, a 1-CPU node has 388m and holds
#          neither pod.
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: shop }
spec:
  replicas: 2
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers: [{ name: web, image: "web:1.0", resources: { requests: { cpu: "400m", memory: 256Mi } } }]
