# What each service may do. The templates derive its Deployment, ClusterRole, NATS user and NetworkPolicy from this.
#
#   subject   the journal subject that it alone writes
#   streams   it creates and updates the streams
#   cloud     it gets the cloud's token
#   optional  `workloads.enabled: false` leaves it out
#   rules     its RBAC rules; with none, it gets no ServiceAccount token
#   liveRules the rules that a dry run leaves out. It keeps those that remove what a live run has left behind

pod-observer:
  subject: pods
  streams: true
  rules:
    - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
    - apiGroups: [""]
      resources: [namespaces, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers]
      verbs: [list, watch]
    - { apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch] }
    - { apiGroups: [batch], resources: [jobs], verbs: [list, watch] }
    - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
    - apiGroups: [resource.k8s.io]
      resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
      verbs: [list, watch]
    - { apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch] }
    - { apiGroups: [loadline.dev], resources: [capacitypools, sizecatalogs, tenants], verbs: [list, watch] }

node-health:
  subject: nodes
  rules:
    - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
    - { apiGroups: [""], resources: [nodes], verbs: [list, watch] }
    - { apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [list, watch] }
    - { apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch] }

sizer:
  subject: plans

quota-gate:
  subject: verdicts
  rules:
    - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
    - { apiGroups: [""], resources: [nodes], verbs: [get] }
    - { apiGroups: [""], resources: [pods], verbs: [get, list, patch] }
    - { apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list] }
    - { apiGroups: [""], resources: [namespaces], verbs: [list, watch] }
    - { apiGroups: [loadline.dev], resources: [tenants], verbs: [list, watch] }
  liveRules:
    - { apiGroups: [""], resources: [pods/status], verbs: [get, patch] }
    - { apiGroups: [""], resources: [events, pods/binding], verbs: [create] }
    - { apiGroups: [loadline.dev], resources: [tenants/status], verbs: [get, patch] }

scaler-executor:
  subject: actions
  cloud: true
  rules:
    - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
    - { apiGroups: [""], resources: [nodes], verbs: [get, list, patch] }
    - { apiGroups: [""], resources: [pods], verbs: [get, list, patch] }
    - { apiGroups: [""], resources: [replicationcontrollers], verbs: [get] }
    - { apiGroups: [""], resources: [services], verbs: [list] }
    - { apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get] }
    - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
    - { apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get] }
    - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list] }
  liveRules:
    - { apiGroups: [""], resources: [nodes], verbs: [delete] }
    - { apiGroups: [""], resources: [events, pods/binding], verbs: [create] }
    - { apiGroups: [loadline.dev], resources: [capacitypools/status, sizecatalogs/status], verbs: [get, patch] }

hpa-federator:
  subject: replicas
  optional: true
  rules:
    - { apiGroups: ["*"], resources: ["*/scale"], verbs: [get] }
    - { apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list, watch] }
    - { apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list, watch] }
    - { apiGroups: [""], resources: [pods], verbs: [list] }
    - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get, list, watch] }
    - { apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch] }
    - { apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list] }
    - { apiGroups: [custom.metrics.k8s.io, external.metrics.k8s.io], resources: ["*"], verbs: [get, list] }
    - { apiGroups: [loadline.dev], resources: [horizontalportraits, memberclusters, workloadautoscalers], verbs: [get, list, watch] }
    - { apiGroups: [loadline.dev], resources: [clusterpropagationpolicies, propagationpolicies], verbs: [list, watch] }
  liveRules:
    - { apiGroups: ["*"], resources: ["*/scale"], verbs: [update] }
    - { apiGroups: [""], resources: [events], verbs: [create] }
    - { apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [patch] }
    - { apiGroups: [loadline.dev], resources: [horizontalportraits, workloadautoscalers], verbs: [create, update, delete] }
    - { apiGroups: [loadline.dev], resources: [memberclusters], verbs: [patch] }
    - apiGroups: [loadline.dev]
      resources: [horizontalportraits/status, memberclusters/status, workloadautoscalers/status]
      verbs: [patch]
