---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitypools.loadline.dev
spec:
  group: loadline.dev
  names:
    categories:
    - loadline
    kind: CapacityPool
    plural: capacitypools
    singular: capacitypool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.arriving
      name: Arriving
      type: integer
    - jsonPath: .spec.minNodes
      name: Min
      type: integer
    - jsonPath: .spec.maxNodes
      name: Max
      type: integer
    - jsonPath: .status.hourlyCost
      name: Hourly cost
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A set of nodes that loadline scales up and down.
        properties:
          spec:
            description: Which nodes may be provisioned, and when they are removed.
            properties:
              adopt:
                default: []
                description: Existing node pools to manage, by name. Others are never touched.
                items:
                  maxLength: 255
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
              excludeSizes:
                description: Sizes that are never provisioned, as globs such as `*-amd`.
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
              headroom:
                default: []
                description: Room that is kept free in this pool, always or on a schedule.
                items:
                  description: Room that is kept free for some like pods.
                  properties:
                    count:
                      description: For how many pods.
                      format: int32
                      maximum: 10000.0
                      minimum: 0.0
                      type: integer
                    end:
                      description: When it is given up, as a cron expression of five fields.
                      maxLength: 128
                      minLength: 1
                      nullable: true
                      type: string
                    namespace:
                      description: Whose tenant pays, and where `selector` looks. With none, it looks everywhere.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    requests:
                      additionalProperties:
                        maxLength: 64
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: What each pod requests.
                      maxProperties: 32
                      type: object
                    selector:
                      additionalProperties:
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      description: >-
                        The labels of the pods that count toward `count`. With none, the room is never
                        used up.
                      maxProperties: 64
                      type: object
                    start:
                      description: >-
                        When the room must be ready, as a cron expression of five fields. With none, it
                        always is.
                      maxLength: 128
                      minLength: 1
                      nullable: true
                      type: string
                    timeZone:
                      description: >-
                        An IANA time zone for `start` and `end`, such as `Europe/Berlin`. By default,
                        UTC.
                      maxLength: 64
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - count
                  - requests
                  type: object
                  x-kubernetes-validations:
                  - message: give both start and end, or neither
                    rule: has(self.start) == has(self.end)
                maxItems: 32
                type: array
              labels:
                additionalProperties:
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  type: string
                default: {}
                description: Labels for new nodes. Nodes with other labels are replaced over time.
                maxProperties: 64
                type: object
              maxNodeAge:
                description: "How old a node may get before it is replaced: at least `1h`."
                nullable: true
                pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                type: string
              maxNodes:
                default: 50
                description: The most nodes to have, counting those on their way.
                format: int32
                maximum: 100000.0
                minimum: 0.0
                type: integer
              maxSize:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: The most `cpu` and `memory` of a size that may be provisioned.
                maxProperties: 32
                type: object
              minNodes:
                default: 0
                description: The fewest nodes to keep.
                format: int32
                maximum: 100000.0
                minimum: 0.0
                type: integer
              minSize:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                description: The least `cpu` and `memory` of a size that may be provisioned.
                maxProperties: 32
                type: object
              ownerKinds:
                description: >-
                  Further controllers, as `Kind.group`, that bring back an evicted pod. It
                  applies to every pool.
                items:
                  maxLength: 253
                  pattern: ^[A-Z][A-Za-z0-9]*(\.[-a-z0-9]+)+$
                  type: string
                maxItems: 64
                type: array
              repair:
                description: >-
                  When unhealthy nodes are repaired. Adopted node pools are repaired only if this
                  is given.
                nullable: true
                properties:
                  after:
                    default: 10m
                    description: How long a node must have been unhealthy.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  conditions:
                    default: []
                    description: Further signs that a node is unhealthy.
                    items:
                      description: A node condition, such as one of node-problem-detector's.
                      properties:
                        status:
                          description: The status that means unhealthy.
                          pattern: ^(True|False|Unknown)$
                          type: string
                        type:
                          description: Such as `KernelDeadlock`.
                          maxLength: 128
                          minLength: 1
                          type: string
                      required:
                      - status
                      - type
                      type: object
                    maxItems: 32
                    type: array
                  gpus:
                    description: >-
                      How many GPUs each node must have. 0 turns the check off. By default, those of
                      its size.
                    format: int32
                    maximum: 1024.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  steps:
                    description: >-
                      What is tried, in order. By default `[Reboot, Replace]`, and on DigitalOcean
                      `[Replace]`. `[]` turns repair off.
                    items:
                      pattern: ^(Reboot|Replace)$
                      type: string
                    maxItems: 2
                    nullable: true
                    type: array
                  stopAbove:
                    default: 20%
                    description: >-
                      Repair stops while more than this share of the pool, and more than one node, is
                      unhealthy.
                    maximum: 99999.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^([0-9]{1,5}|100%|[0-9]{1,2}%)$
                    x-kubernetes-int-or-string: true
                type: object
              scaleDown:
                default:
                  after: 10m
                  assumedRequests:
                    cpu: 100m
                    memory: 200Mi
                  atOnce: 10%
                  below:
                    cpu: 100
                    memory: 100
                  cooldown: 0s
                  evictEmptyDir: false
                  evictionCost: "0.008"
                  guideScaleIn: true
                  keepSingleReplicas: false
                  minSaving: 10
                  policy: Consolidate
                  windows: []
                description: When the pool scales down.
                properties:
                  after:
                    default: 10m
                    description: How long a node must have been unneeded.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  assumedRequests:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                      x-kubernetes-int-or-string: true
                    default:
                      cpu: 100m
                      memory: 200Mi
                    description: >-
                      The room that a pod which requests nothing is taken to need when it is
                      rescheduled.
                    maxProperties: 32
                    type: object
                  atOnce:
                    default: 10%
                    description: "How many nodes may be removed at once: a number, or a percentage of the pool. At least one."
                    maximum: 99999.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^([0-9]{1,5}|100%|[0-9]{1,2}%)$
                    x-kubernetes-int-or-string: true
                  below:
                    default:
                      cpu: 100
                      memory: 100
                    description: Only nodes at or under both percentages, by requests, are removed.
                    properties:
                      cpu:
                        default: 100
                        description: Percent of the node's allocatable CPU.
                        format: int32
                        maximum: 100.0
                        minimum: 0.0
                        type: integer
                      memory:
                        default: 100
                        description: Percent of the node's allocatable memory.
                        format: int32
                        maximum: 100.0
                        minimum: 0.0
                        type: integer
                    type: object
                  cooldown:
                    default: 0s
                    description: The least time since the pool's last purchase or removal.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  evictEmptyDir:
                    default: false
                    description: Whether pods with an `emptyDir` on disk may be evicted, which loses its data.
                    type: boolean
                  evictionCost:
                    default: "0.008"
                    description: >-
                      What one eviction is worth, in the cloud's currency. Pods are evicted only for
                      a saving likely to pay it.
                    pattern: ^[0-9]{1,12}(\.[0-9]{1,6}0*)?$
                    type: string
                  guideScaleIn:
                    default: true
                    description: Whether pod deletion costs make a shrinking Deployment empty whole nodes.
                    type: boolean
                  keepSingleReplicas:
                    default: false
                    description: Whether a workload's only replica keeps its node.
                    type: boolean
                  minSaving:
                    default: 10
                    description: The percentage that a replacement must save.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  policy:
                    default: Consolidate
                    description: "`Consolidate` evicts pods to save money, `WhenEmpty` removes only empty nodes, and `Never` removes none."
                    enum:
                    - Consolidate
                    - WhenEmpty
                    - Never
                    type: string
                  windows:
                    default: []
                    description: "When nodes may be removed. With none: at any time."
                    items:
                      description: A recurring stretch of time.
                      properties:
                        end:
                          description: When it closes, as a cron expression of five fields.
                          maxLength: 128
                          minLength: 1
                          type: string
                        start:
                          description: When it opens, as a cron expression of five fields.
                          maxLength: 128
                          minLength: 1
                          type: string
                        timeZone:
                          default: UTC
                          description: An IANA time zone, such as `Europe/Berlin`.
                          maxLength: 64
                          minLength: 1
                          type: string
                      required:
                      - end
                      - start
                      type: object
                    maxItems: 32
                    type: array
                type: object
              scaleUp:
                default:
                  cooldown: 0s
                  enabled: true
                  forecast: true
                  pendingFor: 0s
                  steer: true
                  timeout: 15m
                description: When the pool scales up.
                properties:
                  cooldown:
                    default: 0s
                    description: The least time between two purchases.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  enabled:
                    default: true
                    description: Whether the pool scales up at all.
                    type: boolean
                  forecast:
                    default: true
                    description: >-
                      Whether the pool's history chooses its sizes, and has room ready for the pods
                      that it expects.
                    type: boolean
                  pendingFor:
                    default: 0s
                    description: How long a pod must have been pending before a node is provisioned for it.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  steer:
                    default: true
                    description: Whether pods are steered onto the nodes that were provisioned for them.
                    type: boolean
                  timeout:
                    default: 15m
                    description: >-
                      How long a new node may take to become usable. After that it is deleted, and
                      another size is tried.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                type: object
              schedulerNames:
                description: >-
                  Further schedulers that place pods as kube-scheduler does. It applies to every
                  pool.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
              sizes:
                default: []
                description: "The allowed sizes, as globs such as `s-*`. With none: the adopted pools' sizes, else all without a GPU."
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
              startupTaints:
                default: []
                description: >-
                  Taints that something else puts on new nodes and removes again. A node that has
                  one counts as starting.
                items:
                  description: A node taint.
                  properties:
                    effect:
                      description: What it does to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    value:
                      description: The taint's value, if it has one.
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 32
                type: array
              taints:
                default: []
                description: Taints for new nodes. Nodes with other taints are replaced over time.
                items:
                  description: A node taint.
                  properties:
                    effect:
                      description: What it does to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    value:
                      description: The taint's value, if it has one.
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 32
                type: array
              tenant:
                description: The name of the Tenant that has these nodes to itself, and pays for them.
                minLength: 1
                nullable: true
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .minNodes
              message: minNodes must not be above maxNodes
              rule: self.minNodes <= self.maxNodes
          status:
            description: What loadline last saw of the pool.
            nullable: true
            properties:
              arriving:
                default: 0
                description: How many nodes are being provisioned and cannot take pods yet.
                format: int32
                maximum: 1000000.0
                minimum: 0.0
                type: integer
              conditions:
                default: []
                description: "`Ready` says whether the pool can scale up, and if not, why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, as a sentence for people.
                      type: string
                    observedGeneration:
                      description: The generation that was judged.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hourlyCost:
                description: What its nodes cost an hour, in the cloud's currency.
                pattern: ^[0-9]{1,12}(\.[0-9]{1,6}0*)?$
                type: string
              nodes:
                default: 0
                description: How many nodes it has.
                format: int32
                maximum: 1000000.0
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: CapacityPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sizecatalogs.loadline.dev
spec:
  group: loadline.dev
  names:
    categories:
    - loadline
    kind: SizeCatalog
    plural: sizecatalogs
    singular: sizecatalog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Additions and corrections to the provider's sizes and prices. Catalogues apply
          in name order.
        properties:
          spec:
            description: Sizes to add or correct.
            properties:
              sizes:
                default: []
                description: Each part that an entry gives replaces the provider's.
                items:
                  description: A kind of machine.
                  properties:
                    allocatable:
                      additionalProperties:
                        maxLength: 64
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                        x-kubernetes-int-or-string: true
                      description: What one node has for pods, as in a Node's `status.allocatable`.
                      maxProperties: 32
                      type: object
                    hourlyPrice:
                      description: What one node costs an hour, as a decimal in quotes with at most six places.
                      maxLength: 32
                      nullable: true
                      pattern: ^[0-9]{1,12}(\.[0-9]{1,6}0*)?$
                      type: string
                    labels:
                      additionalProperties:
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      description: Labels for new nodes of this size.
                      maxProperties: 64
                      type: object
                    name:
                      description: The provider's name for it, such as `s-4vcpu-8gb`.
                      minLength: 1
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
          status:
            description: What loadline made of the catalogue.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready` says whether the catalogue is in use, and if not, why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, as a sentence for people.
                      type: string
                    observedGeneration:
                      description: The generation that was judged.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: SizeCatalog
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.loadline.dev
spec:
  group: loadline.dev
  names:
    categories:
    - loadline
    kind: Tenant
    plural: tenants
    singular: tenant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.org
      name: Org
      type: string
    - jsonPath: .spec.project
      name: Project
      type: string
    - jsonPath: .status.spent
      name: Spent
      type: string
    - jsonPath: .status.rate
      name: Rate
      type: string
    - jsonPath: .status.left
      name: Left
      type: string
    - jsonPath: .status.conditions[?(@.type=="WithinBudget")].reason
      name: Budget
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A team that pays for the pods of some namespaces, within a budget.
        properties:
          spec:
            description: Who it is, and what it may spend.
            properties:
              budget:
                default:
                  enforce: true
                  horizon: 24h
                description: What it may spend on nodes.
                properties:
                  enforce:
                    default: true
                    description: If false, passing the budget only warns.
                    type: boolean
                  horizon:
                    default: 24h
                    description: >-
                      A purchase is refused if the new rate would pass `monthly` within this time.
                      `31d` makes `monthly` firm.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  hourly:
                    description: The most that it may spend an hour, as a decimal in quotes.
                    maxLength: 32
                    nullable: true
                    pattern: ^[0-9]{1,12}(\.[0-9]{1,6}0*)?$
                    type: string
                  monthly:
                    description: For a month in UTC. It stops purchases, and what runs goes on costing.
                    maxLength: 32
                    nullable: true
                    pattern: ^[0-9]{1,12}(\.[0-9]{1,6}0*)?$
                    type: string
                type: object
              limits:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
                default: {}
                description: The most that its pods may request together.
                maxProperties: 32
                type: object
              namespaceSelector:
                description: >-
                  Further namespaces, by their labels. Safe only if tenants cannot edit their
                  namespaces.
                properties:
                  matchExpressions:
                    description: Rules that its labels must all meet.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          type: string
                        operator:
                          description: How the label's value relates to `values`.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For `In` and `NotIn`.
                          items:
                            maxLength: 63
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that a namespace must have.
                    maxProperties: 64
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              namespaces:
                default: []
                description: The namespaces whose pods it pays for.
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 512
                type: array
              org:
                description: Its organisation. By default `default-org`.
                minLength: 1
                nullable: true
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                type: string
              project:
                description: >-
                  Its project. By default its name. Spending is counted by organisation and
                  project.
                minLength: 1
                nullable: true
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                type: string
            type: object
          status:
            description: >-
              How the tenant stood at `asOf`. If the journal is lost, the month's spending
              goes on from here.
            nullable: true
            properties:
              asOf:
                description: When these figures were taken.
                format: date-time
                nullable: true
                type: string
              conditions:
                default: []
                description: "`Ready`, `Enforced` and `WithinBudget`."
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, as a sentence for people.
                      type: string
                    observedGeneration:
                      description: The generation that was judged.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hourlyLeft:
                description: How much its rate may still rise.
                nullable: true
                type: string
              left:
                description: What is left of `budget.monthly`.
                nullable: true
                type: string
              rate:
                description: What it spends an hour, with idle room and the nodes on their way.
                nullable: true
                type: string
              spent:
                description: What it has spent this month.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Tenant
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadautoscalers.loadline.dev
spec:
  group: loadline.dev
  names:
    categories:
    - loadline
    kind: WorkloadAutoscaler
    plural: workloadautoscalers
    singular: workloadautoscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scaleTargetRef.name
      name: Target
      type: string
    - jsonPath: .status.currentReplicas
      name: Current
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .status.provider
      name: Provider
      type: string
    - jsonPath: .status.conditions[?(@.type=="ScalingActive")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Scales a workload on schedules, forecasts and metrics, in one cluster or
          several.
        properties:
          spec:
            description: What to scale, and by what.
            properties:
              federation:
                description: "`centralized` or `distributed`. Without it, a workload that has a propagation policy is distributed."
                maxLength: 253
                nullable: true
                type: string
              leadSeconds:
                default: 900
                description: >-
                  How far ahead a known rise is announced, so that nodes are ready for it. 0
                  turns that off.
                format: int32
                maximum: 86400.0
                minimum: 0.0
                type: integer
              maxReplicas:
                description: The most replicas.
                format: int32
                minimum: 0.0
                type: integer
              minReplicas:
                default: 1
                description: The fewest replicas. It may be 0.
                format: int32
                minimum: 0.0
                type: integer
              mode:
                default: Auto
                description: "`Auto` scales, `Preview` only fills in the status, and `Paused` does neither."
                enum:
                - Auto
                - Preview
                - Paused
                type: string
              providers:
                default: []
                description: The highest priority that has a value wins, and among equals the largest count.
                items:
                  description: >-
                    A source of replica counts. It has exactly one of `static`, `cron`, `portrait`
                    and `metrics`.
                  properties:
                    ceiling:
                      default: false
                      description: Its count lowers `maxReplicas`, and it takes no part in the choice.
                      type: boolean
                    cron:
                      description: Counts by the clock.
                      nullable: true
                      properties:
                        crons:
                          default: []
                          description: The value is the largest count among the open rules.
                          items:
                            description: A window, or without `end`, a step that holds until another step fires.
                            properties:
                              description:
                                description: For people.
                                maxLength: 253
                                nullable: true
                                type: string
                              end:
                                description: When it closes.
                                maxLength: 128
                                nullable: true
                                type: string
                              name:
                                default: ""
                                description: For messages.
                                maxLength: 63
                                type: string
                              replicas:
                                description: The count while it is open.
                                format: int32
                                minimum: 0.0
                                type: integer
                              start:
                                description: When it opens, as a cron expression of five fields.
                                maxLength: 128
                                type: string
                              timeZone:
                                description: An IANA name. The default is UTC.
                                maxLength: 64
                                nullable: true
                                type: string
                            required:
                            - replicas
                            - start
                            type: object
                          maxItems: 64
                          type: array
                      type: object
                    metrics:
                      description: Counts from metrics, by the algorithm of Kubernetes' HPA.
                      nullable: true
                      properties:
                        behavior:
                          description: Windows, paces and tolerances.
                          nullable: true
                          properties:
                            scaleDown:
                              description: For falls.
                              nullable: true
                              properties:
                                policies:
                                  default: []
                                  description: Limits on the change within a period.
                                  items:
                                    description: A limit on the change within a period.
                                    properties:
                                      periodSeconds:
                                        description: The period.
                                        format: int32
                                        maximum: 1800.0
                                        minimum: 1.0
                                        type: integer
                                      type:
                                        description: What `value` counts.
                                        enum:
                                        - Pods
                                        - Percent
                                        type: string
                                      value:
                                        description: The most change.
                                        format: int32
                                        minimum: 1.0
                                        type: integer
                                    required:
                                    - periodSeconds
                                    - type
                                    - value
                                    type: object
                                  maxItems: 16
                                  type: array
                                selectPolicy:
                                  description: "`Max` takes the policy that allows most change, `Min` the least, and `Disabled` allows none."
                                  nullable: true
                                  pattern: ^(Max|Min|Disabled)$
                                  type: string
                                stabilizationWindowSeconds:
                                  description: >-
                                    How long a proposal must have held. The default is 0 for rises and 300 for
                                    falls.
                                  format: int32
                                  maximum: 3600.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                tolerance:
                                  description: >-
                                    How far from its target a metric may be before anything changes. The default is
                                    "0.1".
                                  maxLength: 64
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                              type: object
                            scaleUp:
                              description: For rises.
                              nullable: true
                              properties:
                                policies:
                                  default: []
                                  description: Limits on the change within a period.
                                  items:
                                    description: A limit on the change within a period.
                                    properties:
                                      periodSeconds:
                                        description: The period.
                                        format: int32
                                        maximum: 1800.0
                                        minimum: 1.0
                                        type: integer
                                      type:
                                        description: What `value` counts.
                                        enum:
                                        - Pods
                                        - Percent
                                        type: string
                                      value:
                                        description: The most change.
                                        format: int32
                                        minimum: 1.0
                                        type: integer
                                    required:
                                    - periodSeconds
                                    - type
                                    - value
                                    type: object
                                  maxItems: 16
                                  type: array
                                selectPolicy:
                                  description: "`Max` takes the policy that allows most change, `Min` the least, and `Disabled` allows none."
                                  nullable: true
                                  pattern: ^(Max|Min|Disabled)$
                                  type: string
                                stabilizationWindowSeconds:
                                  description: >-
                                    How long a proposal must have held. The default is 0 for rises and 300 for
                                    falls.
                                  format: int32
                                  maximum: 3600.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                tolerance:
                                  description: >-
                                    How far from its target a metric may be before anything changes. The default is
                                    "0.1".
                                  maxLength: 64
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                              type: object
                          type: object
                        metrics:
                          default: []
                          description: The largest proposal wins. None means a CPU utilization of 80.
                          items:
                            description: One metric, in the block that `type` names.
                            properties:
                              containerResource:
                                description: CPU or memory of one container.
                                nullable: true
                                properties:
                                  container:
                                    description: For `ContainerResource`.
                                    maxLength: 253
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  name:
                                    description: "`cpu` or `memory`."
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  target:
                                    description: The level to keep.
                                    properties:
                                      averageUtilization:
                                        description: In percent of the pods' requests.
                                        format: int32
                                        minimum: 1.0
                                        nullable: true
                                        type: integer
                                      averageValue:
                                        description: For each pod.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      type:
                                        description: What is compared.
                                        enum:
                                        - Utilization
                                        - Value
                                        - AverageValue
                                        type: string
                                      value:
                                        description: In all.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - type
                                    type: object
                                required:
                                - name
                                - target
                                type: object
                              external:
                                description: A metric from outside the cluster.
                                nullable: true
                                properties:
                                  acrossClusters:
                                    description: |-
                                      In centralized mode, `Max` takes the largest of the members' values, and `Sum` adds them. The default is `Max`
                                      for `External`, and `Sum` for `Object`.
                                    nullable: true
                                    pattern: ^(Max|Sum)$
                                    type: string
                                  describedObject:
                                    description: For `Object`.
                                    nullable: true
                                    properties:
                                      apiVersion:
                                        default: ""
                                        description: Its group and version, such as `apps/v1`. Empty means `v1`.
                                        maxLength: 253
                                        type: string
                                      kind:
                                        description: Its kind, such as `Deployment`.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: Its name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - kind
                                    - name
                                    type: object
                                  metric:
                                    description: Which metric.
                                    properties:
                                      name:
                                        description: Its name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      selector:
                                        description: Narrows it to some series.
                                        nullable: true
                                        properties:
                                          matchExpressions:
                                            default: []
                                            description: Rules that must all hold.
                                            items:
                                              description: A rule about one label.
                                              properties:
                                                key:
                                                  description: The label.
                                                  maxLength: 317
                                                  pattern: >-
                                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                                  type: string
                                                operator:
                                                  description: How it is compared.
                                                  enum:
                                                  - In
                                                  - NotIn
                                                  - Exists
                                                  - DoesNotExist
                                                  - Gt
                                                  - Lt
                                                  type: string
                                                values:
                                                  default: []
                                                  description: What it is compared with.
                                                  items:
                                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                                    type: string
                                                  maxItems: 64
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            maxItems: 16
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                              type: string
                                            default: {}
                                            description: Labels that must have these values.
                                            maxProperties: 64
                                            type: object
                                        type: object
                                    required:
                                    - name
                                    type: object
                                  target:
                                    description: The level to keep.
                                    properties:
                                      averageUtilization:
                                        description: In percent of the pods' requests.
                                        format: int32
                                        minimum: 1.0
                                        nullable: true
                                        type: integer
                                      averageValue:
                                        description: For each pod.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      type:
                                        description: What is compared.
                                        enum:
                                        - Utilization
                                        - Value
                                        - AverageValue
                                        type: string
                                      value:
                                        description: In all.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - type
                                    type: object
                                required:
                                - metric
                                - target
                                type: object
                              object:
                                description: A custom metric of one object.
                                nullable: true
                                properties:
                                  acrossClusters:
                                    description: |-
                                      In centralized mode, `Max` takes the largest of the members' values, and `Sum` adds them. The default is `Max`
                                      for `External`, and `Sum` for `Object`.
                                    nullable: true
                                    pattern: ^(Max|Sum)$
                                    type: string
                                  describedObject:
                                    description: For `Object`.
                                    nullable: true
                                    properties:
                                      apiVersion:
                                        default: ""
                                        description: Its group and version, such as `apps/v1`. Empty means `v1`.
                                        maxLength: 253
                                        type: string
                                      kind:
                                        description: Its kind, such as `Deployment`.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: Its name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - kind
                                    - name
                                    type: object
                                  metric:
                                    description: Which metric.
                                    properties:
                                      name:
                                        description: Its name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      selector:
                                        description: Narrows it to some series.
                                        nullable: true
                                        properties:
                                          matchExpressions:
                                            default: []
                                            description: Rules that must all hold.
                                            items:
                                              description: A rule about one label.
                                              properties:
                                                key:
                                                  description: The label.
                                                  maxLength: 317
                                                  pattern: >-
                                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                                  type: string
                                                operator:
                                                  description: How it is compared.
                                                  enum:
                                                  - In
                                                  - NotIn
                                                  - Exists
                                                  - DoesNotExist
                                                  - Gt
                                                  - Lt
                                                  type: string
                                                values:
                                                  default: []
                                                  description: What it is compared with.
                                                  items:
                                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                                    type: string
                                                  maxItems: 64
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            maxItems: 16
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                              type: string
                                            default: {}
                                            description: Labels that must have these values.
                                            maxProperties: 64
                                            type: object
                                        type: object
                                    required:
                                    - name
                                    type: object
                                  target:
                                    description: The level to keep.
                                    properties:
                                      averageUtilization:
                                        description: In percent of the pods' requests.
                                        format: int32
                                        minimum: 1.0
                                        nullable: true
                                        type: integer
                                      averageValue:
                                        description: For each pod.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      type:
                                        description: What is compared.
                                        enum:
                                        - Utilization
                                        - Value
                                        - AverageValue
                                        type: string
                                      value:
                                        description: In all.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - type
                                    type: object
                                required:
                                - metric
                                - target
                                type: object
                              pods:
                                description: A custom metric of each pod.
                                nullable: true
                                properties:
                                  acrossClusters:
                                    description: |-
                                      In centralized mode, `Max` takes the largest of the members' values, and `Sum` adds them. The default is `Max`
                                      for `External`, and `Sum` for `Object`.
                                    nullable: true
                                    pattern: ^(Max|Sum)$
                                    type: string
                                  describedObject:
                                    description: For `Object`.
                                    nullable: true
                                    properties:
                                      apiVersion:
                                        default: ""
                                        description: Its group and version, such as `apps/v1`. Empty means `v1`.
                                        maxLength: 253
                                        type: string
                                      kind:
                                        description: Its kind, such as `Deployment`.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: Its name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - kind
                                    - name
                                    type: object
                                  metric:
                                    description: Which metric.
                                    properties:
                                      name:
                                        description: Its name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      selector:
                                        description: Narrows it to some series.
                                        nullable: true
                                        properties:
                                          matchExpressions:
                                            default: []
                                            description: Rules that must all hold.
                                            items:
                                              description: A rule about one label.
                                              properties:
                                                key:
                                                  description: The label.
                                                  maxLength: 317
                                                  pattern: >-
                                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                                  type: string
                                                operator:
                                                  description: How it is compared.
                                                  enum:
                                                  - In
                                                  - NotIn
                                                  - Exists
                                                  - DoesNotExist
                                                  - Gt
                                                  - Lt
                                                  type: string
                                                values:
                                                  default: []
                                                  description: What it is compared with.
                                                  items:
                                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                                    type: string
                                                  maxItems: 64
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            maxItems: 16
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                              type: string
                                            default: {}
                                            description: Labels that must have these values.
                                            maxProperties: 64
                                            type: object
                                        type: object
                                    required:
                                    - name
                                    type: object
                                  target:
                                    description: The level to keep.
                                    properties:
                                      averageUtilization:
                                        description: In percent of the pods' requests.
                                        format: int32
                                        minimum: 1.0
                                        nullable: true
                                        type: integer
                                      averageValue:
                                        description: For each pod.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      type:
                                        description: What is compared.
                                        enum:
                                        - Utilization
                                        - Value
                                        - AverageValue
                                        type: string
                                      value:
                                        description: In all.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - type
                                    type: object
                                required:
                                - metric
                                - target
                                type: object
                              prometheus:
                                description: The result of a query.
                                nullable: true
                                properties:
                                  query:
                                    description: PromQL that gives one number.
                                    maxLength: 2048
                                    minLength: 1
                                    type: string
                                  server:
                                    description: The name that loadline's configuration gives the server.
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                  target:
                                    description: The level to keep.
                                    properties:
                                      averageUtilization:
                                        description: In percent of the pods' requests.
                                        format: int32
                                        minimum: 1.0
                                        nullable: true
                                        type: integer
                                      averageValue:
                                        description: For each pod.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      type:
                                        description: What is compared.
                                        enum:
                                        - Utilization
                                        - Value
                                        - AverageValue
                                        type: string
                                      value:
                                        description: In all.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - type
                                    type: object
                                required:
                                - query
                                - server
                                - target
                                type: object
                              resource:
                                description: CPU or memory of whole pods.
                                nullable: true
                                properties:
                                  container:
                                    description: For `ContainerResource`.
                                    maxLength: 253
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  name:
                                    description: "`cpu` or `memory`."
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  target:
                                    description: The level to keep.
                                    properties:
                                      averageUtilization:
                                        description: In percent of the pods' requests.
                                        format: int32
                                        minimum: 1.0
                                        nullable: true
                                        type: integer
                                      averageValue:
                                        description: For each pod.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      type:
                                        description: What is compared.
                                        enum:
                                        - Utilization
                                        - Value
                                        - AverageValue
                                        type: string
                                      value:
                                        description: In all.
                                        maxLength: 64
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - type
                                    type: object
                                required:
                                - name
                                - target
                                type: object
                              type:
                                description: Where it comes from.
                                enum:
                                - Resource
                                - ContainerResource
                                - Pods
                                - Object
                                - External
                                - Prometheus
                                type: string
                            required:
                            - type
                            type: object
                          maxItems: 16
                          type: array
                      type: object
                    name:
                      description: Unique in this autoscaler.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    portrait:
                      description: >-
                        Counts from a forecaster, through the `HorizontalPortrait` named
                        `<autoscaler>-<provider>`.
                      nullable: true
                      properties:
                        config:
                          description: Passed on to the forecaster as it is.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        generator:
                          default: ""
                          description: >-
                            The forecaster's name, by which it finds its portraits. `loadline` is the
                            built-in one.
                          maxLength: 253
                          type: string
                      type: object
                    priority:
                      default: 0
                      description: Higher wins.
                      format: int32
                      type: integer
                    static:
                      description: A fixed count.
                      nullable: true
                      properties:
                        replicas:
                          description: The count.
                          format: int32
                          minimum: 0.0
                          type: integer
                      required:
                      - replicas
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of static, cron, portrait and metrics
                    rule: "[has(self.static), has(self.cron), has(self.portrait), has(self.metrics)].exists_one(given, given)"
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              scaleDown:
                description: How the count may fall.
                nullable: true
                properties:
                  disabled:
                    default: false
                    description: Forbids any scaling in this direction.
                    type: boolean
                  gray:
                    description: Spreads a change over time.
                    nullable: true
                    properties:
                      changeIntervalSeconds:
                        description: The time between steps.
                        format: int32
                        maximum: 86400.0
                        minimum: 1.0
                        type: integer
                      changePercent:
                        description: The part of the whole change that each step makes.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        type: integer
                    required:
                    - changeIntervalSeconds
                    - changePercent
                    type: object
                type: object
              scaleTargetRef:
                description: "The workload: any kind with a `scale` subresource."
                properties:
                  apiVersion:
                    default: ""
                    description: Its group and version, such as `apps/v1`. Empty means `v1`.
                    maxLength: 253
                    type: string
                  kind:
                    description: Its kind, such as `Deployment`.
                    maxLength: 253
                    minLength: 1
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              scaleUp:
                description: How the count may rise.
                nullable: true
                properties:
                  disabled:
                    default: false
                    description: Forbids any scaling in this direction.
                    type: boolean
                  gray:
                    description: Spreads a change over time.
                    nullable: true
                    properties:
                      changeIntervalSeconds:
                        description: The time between steps.
                        format: int32
                        maximum: 86400.0
                        minimum: 1.0
                        type: integer
                      changePercent:
                        description: The part of the whole change that each step makes.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        type: integer
                    required:
                    - changeIntervalSeconds
                    - changePercent
                    type: object
                type: object
            required:
            - maxReplicas
            - scaleTargetRef
            type: object
            x-kubernetes-validations:
            - message: minReplicas may not be above maxReplicas
              rule: self.minReplicas <= self.maxReplicas
          status:
            description: The last decision.
            nullable: true
            properties:
              clusters:
                description: Each member's share.
                items:
                  description: One cluster's replicas.
                  properties:
                    name:
                      description: The cluster.
                      type: string
                    replicas:
                      description: Its count.
                      format: int32
                      type: integer
                  required:
                  - name
                  - replicas
                  type: object
                type: array
              conditions:
                description: "`ScalingActive`, `ScalingLimited` and `Federated`."
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, as a sentence for people.
                      type: string
                    observedGeneration:
                      description: The generation that was judged.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentReplicas:
                description: The workload's count; across clusters, the total.
                format: int32
                nullable: true
                type: integer
              desiredReplicas:
                description: The count that was decided.
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                description: The generation that was judged.
                format: int64
                nullable: true
                type: integer
              provider:
                description: The provider that won.
                nullable: true
                type: string
              providers:
                description: What each provider says.
                items:
                  description: What one provider says.
                  properties:
                    error:
                      description: Why it fails.
                      nullable: true
                      type: string
                    name:
                      description: Its name.
                      type: string
                    replicas:
                      description: Its count, if it has one.
                      format: int32
                      nullable: true
                      type: integer
                    until:
                      description: When that is known to change.
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                type: array
              readyReplicas:
                description: How many of them are ready, if they are in several clusters.
                format: int32
                nullable: true
                type: integer
              unplaced:
                description: Replicas that the policy's maximums leave no place for.
                format: int32
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: WorkloadAutoscaler
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: horizontalportraits.loadline.dev
spec:
  group: loadline.dev
  names:
    categories:
    - loadline
    kind: HorizontalPortrait
    plural: horizontalportraits
    singular: horizontalportrait
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.generator
      name: Generator
      type: string
    - jsonPath: .status.portraitData.type
      name: Type
      type: string
    - jsonPath: .status.portraitData.expireTime
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Carries a forecaster's replica counts to a WorkloadAutoscaler.
        properties:
          spec:
            description: What is to be forecast. loadline writes it from the autoscaler.
            properties:
              config:
                description: The forecaster's settings.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              generator:
                default: ""
                description: The forecaster that is to fill in the status.
                maxLength: 253
                type: string
              scaleTargetRef:
                description: The workload.
                properties:
                  apiVersion:
                    default: ""
                    description: Its group and version, such as `apps/v1`. Empty means `v1`.
                    maxLength: 253
                    type: string
                  kind:
                    description: Its kind, such as `Deployment`.
                    maxLength: 253
                    minLength: 1
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - scaleTargetRef
            type: object
          status:
            description: Written only by the forecaster.
            nullable: true
            properties:
              portraitData:
                description: The forecast. A count of 0 in it means no opinion.
                nullable: true
                properties:
                  cron:
                    description: Counts by the clock.
                    nullable: true
                    properties:
                      crons:
                        default: []
                        description: The value is the largest count among the open rules.
                        items:
                          description: A window, or without `end`, a step that holds until another step fires.
                          properties:
                            description:
                              description: For people.
                              maxLength: 253
                              nullable: true
                              type: string
                            end:
                              description: When it closes.
                              maxLength: 128
                              nullable: true
                              type: string
                            name:
                              default: ""
                              description: For messages.
                              maxLength: 63
                              type: string
                            replicas:
                              description: The count while it is open.
                              format: int32
                              minimum: 0.0
                              type: integer
                            start:
                              description: When it opens, as a cron expression of five fields.
                              maxLength: 128
                              type: string
                            timeZone:
                              description: An IANA name. The default is UTC.
                              maxLength: 64
                              nullable: true
                              type: string
                          required:
                          - replicas
                          - start
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  expireTime:
                    description: From this time on, the forecast gives no value.
                    format: date-time
                    nullable: true
                    type: string
                  static:
                    description: One count.
                    nullable: true
                    properties:
                      replicas:
                        description: The count.
                        format: int32
                        minimum: 0.0
                        type: integer
                    required:
                    - replicas
                    type: object
                  timeSeries:
                    description: Counts that each hold from their time until the next.
                    nullable: true
                    properties:
                      timeSeries:
                        default: []
                        description: In any order. Of two at the same time, the later entry wins.
                        items:
                          description: A count, and the time from which it holds.
                          properties:
                            replicas:
                              description: The count.
                              format: int32
                              minimum: 0.0
                              type: integer
                            timestamp:
                              description: Unix seconds.
                              format: int64
                              type: integer
                          required:
                          - replicas
                          - timestamp
                          type: object
                        maxItems: 20000
                        type: array
                    type: object
                  type:
                    description: "`Static`, `Cron` or `TimeSeries`."
                    enum:
                    - Static
                    - Cron
                    - TimeSeries
                    type: string
                required:
                - type
                type: object
            type: object
        required:
        - spec
        title: HorizontalPortrait
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: propagationpolicies.loadline.dev
spec:
  group: loadline.dev
  names:
    categories:
    - loadline
    kind: PropagationPolicy
    plural: propagationpolicies
    singular: propagationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedulingMode
      name: Mode
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Chooses the member clusters of the workloads that name it in the label
          loadline.dev/propagation-policy-name.
        properties:
          spec:
            description: Which clusters get a workload. A cluster must pass every test that is given.
            properties:
              autoMigration:
                description: Moves replicas away from a member that cannot get nodes for them.
                nullable: true
                properties:
                  podUnschedulableFor:
                    description: How long pods must have waited with no node on order. The default is 1m.
                    nullable: true
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                type: object
              avoidDisruption:
                default: true
                description: Running replicas are not rescheduled merely to match the weights.
                type: boolean
              clusterAffinity:
                default: []
                description: Terms, of which a `MemberCluster` must match one.
                items:
                  description: Rules about a cluster's labels.
                  properties:
                    matchExpressions:
                      default: []
                      description: All must hold.
                      items:
                        description: A rule about one label.
                        properties:
                          key:
                            description: The label.
                            maxLength: 317
                            pattern: >-
                              ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          operator:
                            description: How it is compared.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            type: string
                          values:
                            default: []
                            description: What it is compared with.
                            items:
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              type: string
                            maxItems: 64
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      maxItems: 16
                      type: array
                  type: object
                maxItems: 4
                type: array
              clusterSelector:
                additionalProperties:
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  type: string
                default: {}
                description: Labels that a `MemberCluster` must have.
                maxProperties: 64
                type: object
              disableFollowerScheduling:
                default: false
                description: >-
                  Keeps autoscalers from following their workloads, and so rules out distributed
                  mode.
                type: boolean
              maxClusters:
                description: The most clusters to use.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              placement:
                default: []
                description: The clusters that may be used, with their weights and bounds.
                items:
                  description: One cluster that may be used.
                  properties:
                    cluster:
                      description: The name of a `MemberCluster`.
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxReplicas:
                      description: Never exceeded.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    minReplicas:
                      description: Handed out before the weights apply.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    priority:
                      description: Higher goes first, for `Binpack` and `maxClusters`.
                      format: int32
                      nullable: true
                      type: integer
                    weight:
                      description: >-
                        If any cluster has a weight, those without have 0. If none has, free resources
                        decide.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                  required:
                  - cluster
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - cluster
                x-kubernetes-list-type: map
              replicasStrategy:
                default: Spread
                description: "`Spread` divides by weight. `Binpack` fills clusters in order of priority."
                enum:
                - Spread
                - Binpack
                type: string
              schedulingMode:
                default: Duplicate
                description: "`Divide` shares the replicas out, for centralized mode. `Duplicate` is for distributed mode."
                enum:
                - Duplicate
                - Divide
                type: string
              tolerations:
                default: []
                description: The taints of a `MemberCluster` that are no obstacle.
                items:
                  description: As a pod's toleration.
                  properties:
                    effect:
                      description: None means any effect.
                      nullable: true
                      pattern: ^(NoSchedule|PreferNoSchedule|NoExecute)?$
                      type: string
                    key:
                      description: None means any key.
                      maxLength: 317
                      nullable: true
                      type: string
                    operator:
                      description: "`Equal`, the default, or `Exists`."
                      nullable: true
                      pattern: ^(Equal|Exists)?$
                      type: string
                    value:
                      description: For `Equal`.
                      maxLength: 63
                      nullable: true
                      type: string
                  type: object
                maxItems: 32
                type: array
            type: object
        required:
        - spec
        title: PropagationPolicy
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpropagationpolicies.loadline.dev
spec:
  group: loadline.dev
  names:
    categories:
    - loadline
    kind: ClusterPropagationPolicy
    plural: clusterpropagationpolicies
    singular: clusterpropagationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedulingMode
      name: Mode
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A PropagationPolicy for any namespace, named in the label
          loadline.dev/cluster-propagation-policy-name.
        properties:
          spec:
            description: As in a `PropagationPolicy`.
            properties:
              autoMigration:
                description: Moves replicas away from a member that cannot get nodes for them.
                nullable: true
                properties:
                  podUnschedulableFor:
                    description: How long pods must have waited with no node on order. The default is 1m.
                    nullable: true
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                type: object
              avoidDisruption:
                default: true
                description: Running replicas are not rescheduled merely to match the weights.
                type: boolean
              clusterAffinity:
                default: []
                description: Terms, of which a `MemberCluster` must match one.
                items:
                  description: Rules about a cluster's labels.
                  properties:
                    matchExpressions:
                      default: []
                      description: All must hold.
                      items:
                        description: A rule about one label.
                        properties:
                          key:
                            description: The label.
                            maxLength: 317
                            pattern: >-
                              ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          operator:
                            description: How it is compared.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            type: string
                          values:
                            default: []
                            description: What it is compared with.
                            items:
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              type: string
                            maxItems: 64
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      maxItems: 16
                      type: array
                  type: object
                maxItems: 4
                type: array
              clusterSelector:
                additionalProperties:
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  type: string
                default: {}
                description: Labels that a `MemberCluster` must have.
                maxProperties: 64
                type: object
              disableFollowerScheduling:
                default: false
                description: >-
                  Keeps autoscalers from following their workloads, and so rules out distributed
                  mode.
                type: boolean
              maxClusters:
                description: The most clusters to use.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              placement:
                default: []
                description: The clusters that may be used, with their weights and bounds.
                items:
                  description: One cluster that may be used.
                  properties:
                    cluster:
                      description: The name of a `MemberCluster`.
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxReplicas:
                      description: Never exceeded.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    minReplicas:
                      description: Handed out before the weights apply.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    priority:
                      description: Higher goes first, for `Binpack` and `maxClusters`.
                      format: int32
                      nullable: true
                      type: integer
                    weight:
                      description: >-
                        If any cluster has a weight, those without have 0. If none has, free resources
                        decide.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                  required:
                  - cluster
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - cluster
                x-kubernetes-list-type: map
              replicasStrategy:
                default: Spread
                description: "`Spread` divides by weight. `Binpack` fills clusters in order of priority."
                enum:
                - Spread
                - Binpack
                type: string
              schedulingMode:
                default: Duplicate
                description: "`Divide` shares the replicas out, for centralized mode. `Duplicate` is for distributed mode."
                enum:
                - Duplicate
                - Divide
                type: string
              tolerations:
                default: []
                description: The taints of a `MemberCluster` that are no obstacle.
                items:
                  description: As a pod's toleration.
                  properties:
                    effect:
                      description: None means any effect.
                      nullable: true
                      pattern: ^(NoSchedule|PreferNoSchedule|NoExecute)?$
                      type: string
                    key:
                      description: None means any key.
                      maxLength: 317
                      nullable: true
                      type: string
                    operator:
                      description: "`Equal`, the default, or `Exists`."
                      nullable: true
                      pattern: ^(Equal|Exists)?$
                      type: string
                    value:
                      description: For `Equal`.
                      maxLength: 63
                      nullable: true
                      type: string
                  type: object
                maxItems: 32
                type: array
            type: object
        required:
        - spec
        title: ClusterPropagationPolicy
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: memberclusters.loadline.dev
spec:
  group: loadline.dev
  names:
    categories:
    - loadline
    kind: MemberCluster
    plural: memberclusters
    singular: membercluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Lets this cluster place workloads in the cluster of the same name in
          loadline.yaml.
        properties:
          spec:
            description: A cluster of `loadline.yaml` that this one may place workloads in.
            properties:
              namespaces:
                default: []
                description: >-
                  The namespaces whose workloads may be placed here, or `*` for all. With none,
                  the hub writes nothing here.
                items:
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                  type: string
                maxItems: 1024
                type: array
              taints:
                default: []
                description: >-
                  Unless a policy tolerates it, `NoSchedule` stops a workload growing here, and
                  `NoExecute` moves it away.
                items:
                  description: A node taint.
                  properties:
                    effect:
                      description: What it does to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    value:
                      description: The taint's value, if it has one.
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 32
                type: array
            type: object
          status:
            description: What the hub sees of the member.
            nullable: true
            properties:
              allocatable:
                additionalProperties:
                  type: string
                description: The sum over its ready nodes that are not cordoned.
                nullable: true
                type: object
              available:
                additionalProperties:
                  type: string
                description: The same, less what pods request.
                nullable: true
                type: object
              conditions:
                description: "`Ready` says whether the member can be used, and if not, why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, as a sentence for people.
                      type: string
                    observedGeneration:
                      description: The generation that was judged.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: MemberCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
