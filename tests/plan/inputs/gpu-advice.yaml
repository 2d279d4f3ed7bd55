# A GPU chart is priced with no CapacityPool, so GPU sizes are left out.
# Right:   The detail says that GPU sizes exist, and must be named in a pool's `sizes`.
apiVersion: apps/v1
kind: Deployment
metadata: { name: infer, namespace: shop }
spec:
  replicas: 1
  selector: { matchLabels: { app: infer } }
  template:
    metadata: { labels: { app: infer } }
    spec:
      tolerations: [{ key: nvidia.com/gpu, operator: Exists }]
      containers: [{ name: infer, image: "infer:1.0", resources: { requests: { cpu: "1", memory: 256Mi }, limits: { nvidia.com/gpu: 1 } } }]
