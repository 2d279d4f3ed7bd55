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
        description: A set of nodes that loadline buys and gives back.
        properties:
          spec:
            description: Which nodes may be bought, and when they are given back.
            properties:
              adopt:
                default: []
                description: Existing cloud pools to manage, by name. Others are never touched.
                items:
                  maxLength: 255
                  minLength: 1
                  type: string
                maxItems: 64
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
              maxNodes:
                default: 50
                description: The most nodes to have, counting those on their way.
                format: int32
                maximum: 100000.0
                minimum: 0.0
                type: integer
              minNodes:
                default: 0
                description: The fewest nodes to keep.
                format: int32
                maximum: 100000.0
                minimum: 0.0
                type: integer
              repair:
                description: >-
                  When sick nodes are repaired. Adopted cloud pools are repaired only if this is
                  given.
                nullable: true
                properties:
                  after:
                    default: 10m
                    description: How long a node must have been sick.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  conditions:
                    default: []
                    description: Further signs of sickness.
                    items:
                      description: A node condition, such as one of node-problem-detector's.
                      properties:
                        status:
                          description: The status that means sickness.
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
                      sick.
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
                  keepSingleReplicas: false
                  minSaving: 10
                  policy: Consolidate
                  windows: []
                description: When nodes are given back.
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
                    description: The room that a pod which requests nothing is taken to need when it is moved.
                    maxProperties: 32
                    type: object
                  atOnce:
                    default: 10%
                    description: "How many nodes may be leaving at once: a number, or a percentage of the pool. At least one."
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
                    description: Whether pods with an `emptyDir` on disk may be moved, which loses its data.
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
                    description: "`Consolidate` moves pods to save money, `WhenEmpty` removes only empty nodes, and `Never` removes none."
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
                  pendingFor: 0s
                  steer: true
                  timeout: 15m
                description: When nodes are bought.
                properties:
                  cooldown:
                    default: 0s
                    description: The least time between two purchases.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  enabled:
                    default: true
                    description: Whether nodes are bought at all.
                    type: boolean
                  pendingFor:
                    default: 0s
                    description: How long a pod must have waited before a node is bought for it.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                  steer:
                    default: true
                    description: Whether pods are steered onto the nodes that were bought for them.
                    type: boolean
                  timeout:
                    default: 15m
                    description: >-
                      How long a new node may take to become usable. After that it is deleted, and
                      another size is tried.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5})$
                    type: string
                type: object
              sizes:
                default: []
                description: "The sizes that may be bought, as globs such as `s-*`. With none: the adopted pools' sizes, else all without a GPU."
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
              startupTaints:
                default: []
                description: >-
                  Taints that something else puts on new nodes and lifts again. A node that has
                  one counts as on its way.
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
                description: How many nodes have been bought and cannot take pods yet.
                format: int32
                maximum: 1000000.0
                minimum: 0.0
                type: integer
              conditions:
                default: []
                description: "`Ready` says whether the pool can buy nodes, and if not, why."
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
