# A rule with optionalOldSelf accepts a value that has not changed, so that an object which was stored
# without the rule can still be updated, revoked and deleted. Inside a list that has no keys, the API
# server does the same for as long as the whole list is unchanged.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configureddaemonsets.lockstep.dev
spec:
  group: lockstep.dev
  scope: Namespaced
  names:
    kind: ConfiguredDaemonSet
    plural: configureddaemonsets
    singular: configureddaemonset
    shortNames: [cds]
    categories: [lockstep]
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Desired, type: integer, jsonPath: .status.desired}
    - {name: Updated, type: integer, jsonPath: .status.updated}
    - {name: Available, type: integer, jsonPath: .status.available}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - name: Message
      type: string
      priority: 1
      jsonPath: '.status.conditions[?(@.type=="Ready")].message'
    schema:
      openAPIV3Schema:
        description: >-
          A pod on every matching node, each with its own immutable config and RabbitMQ user.
          Whoever can create one can create pods in its namespace.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata:
            type: object
            properties:
              name: {type: string, maxLength: 63}
          spec:
            description: What each node should have.
            type: object
            required: [template]
            x-kubernetes-validations:
            - rule: "!has(self.nodeResources) || size(self.nodeResources) == 0 || has(self.serviceAccountName)"
              message: serviceAccountName is required with nodeResources, which are written as that account
            properties:
              template:
                description: >-
                  A pod template. Its nodeSelector, affinity and tolerations choose the nodes, and its
                  references to configs are pointed at each node's version. The name in a reference to
                  a Secret, ConfigMap or claim may be a template, which sees what amqpUser sees.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              amqpUser: &user
                description: >-
                  The spec of one child AMQPUser for each node. Its strings are templates that see
                  node.name, and values without overrides, secret sources or sources of one node.
                type: object
                required: [serverRef]
                x-kubernetes-validations:
                - rule: "!has(self.passwordSecretKeyRef) && !has(self.copyToSecret)"
                  message: every node has its own credential, so passwordSecretKeyRef and copyToSecret are refused
                - rule: "!has(self.revoked) || !self.revoked"
                  message: list the nodes in revokedNodes instead
                - rule: "!has(self.deletionPolicy) || self.deletionPolicy == 'Delete'"
                  message: Retain is refused, since a new machine of the same name would inherit the credential
                properties:
                  serverRef:
                    description: The AMQPServer. A change rotates each node onto it, in the node's turn.
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: Its name.
                        type: string
                        maxLength: 253
                        pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                      namespace:
                        description: Its namespace, if not this one.
                        type: string
                        maxLength: 63
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                  user:
                    description: >-
                      The broker user's name, which must differ between nodes, such as
                      "compute-{{ node.name }}". NAMESPACE.CHILD if unset.
                    type: string
                    minLength: 1
                    maxLength: 990
                    x-kubernetes-validations:
                    - rule: self.matches('(?s)[{].*node') || oldSelf.hasValue() && oldSelf.value() == self
                      optionalOldSelf: true
                      message: it would be the same on every node; put {{ node.name }} in it, or leave it out
                  vhosts:
                    description: All rights on "/" if empty. The first goes into the Secret.
                    type: array
                    maxItems: 64
                    x-kubernetes-validations:
                    - rule: >-
                        self.all(v, v.name != '.' && v.name != '..')
                        || oldSelf.hasValue() && oldSelf.value() == self
                      optionalOldSelf: true
                      message: RabbitMQ's management API cannot address a vhost named . or ..
                    - rule: >-
                        self.all(v, self.exists_one(w, w.name == v.name))
                        || oldSelf.hasValue() && oldSelf.value() == self
                      optionalOldSelf: true
                      message: a vhost is listed twice
                    items:
                      type: object
                      required: [name]
                      properties:
                        name:
                          description: Created if missing, and never rewritten or deleted.
                          type: string
                          minLength: 1
                          maxLength: 255
                        permissions:
                          description: >-
                            Unanchored regular expressions. All rights if unset; if set, an omitted right is
                            denied.
                          type: object
                          properties:
                            configure:
                              description: The queues and exchanges that it may declare and delete.
                              type: string
                              maxLength: 8192
                            write:
                              description: Those that it may publish and bind to.
                              type: string
                              maxLength: 8192
                            read:
                              description: Those that it may consume and bind from.
                              type: string
                              maxLength: 8192
                        topicPermissions:
                          description: Limits on routing keys. An exchange that is not listed has none.
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            required: [exchange]
                            properties:
                              exchange:
                                description: A topic exchange.
                                type: string
                                minLength: 1
                                maxLength: 255
                              write:
                                description: The routing keys that it may publish with; none if unset.
                                type: string
                                maxLength: 8192
                              read:
                                description: The routing keys that it may bind with; none if unset.
                                type: string
                                maxLength: 8192
                  tags:
                    description: RabbitMQ user tags. The server's allow.tags must list each.
                    type: array
                    maxItems: 32
                    x-kubernetes-validations:
                    - rule: >-
                        self.all(t, t != 'protected' && !t.startsWith('lockstep:'))
                        || oldSelf.hasValue() && oldSelf.value() == self
                      optionalOldSelf: true
                      message: 'the tag protected, and those that start with lockstep:, are reserved'
                    items: {type: string, minLength: 1, maxLength: 255}
                  limits:
                    description: Limits for each of its broker users. None if unset.
                    type: object
                    properties:
                      connections:
                        description: The most connections at once.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 2147483647
                      channels:
                        description: The most channels at once, over all connections.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 2147483647
                  rotation:
                    description: When credentials are replaced, and how long old ones may stay.
                    type: object
                    properties:
                      every:
                        description: The age at which a node waits for its turn to rotate, such as 720h.
                        type: string
                        maxLength: 16
                        x-kubernetes-validations:
                          - rule: self.matches('^([0-9]+([.][0-9]+)?[hms])+$')
                            message: must be in hours, minutes or seconds, such as 720h or 1m30s
                          - rule: >-
                              !self.matches('^([0-9]+([.][0-9]+)?[hms])+$') || duration(self) >= duration('1s')
                              || oldSelf.hasValue() && oldSelf.value() == self
                            optionalOldSelf: true
                            message: must be at least 1s
                      deadline:
                        description: This long after its successor's proof, an old user goes regardless.
                        type: string
                        maxLength: 16
                        x-kubernetes-validations:
                          - rule: self.matches('^([0-9]+([.][0-9]+)?[hms])+$')
                            message: must be in hours, minutes or seconds, such as 720h or 1m30s
                  adopt:
                    description: Take over existing broker users that the server's allow.adopt lists.
                    type: boolean
                  deletionPolicy:
                    description: Only Delete is allowed here.
                    type: string
                    enum: [Delete, Retain]
                  passwordSecretKeyRef:
                    description: Refused here.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  copyToSecret:
                    description: Refused here.
                    type: string
                  revoked:
                    description: Refused here if true; see revokedNodes.
                    type: boolean
              amqpUsers:
                description: Further broker users, beside amqpUser or without it.
                type: array
                maxItems: 8
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [as]
                items:
                  title: FurtherUser
                  type: object
                  required: [as]
                  x-kubernetes-validations:
                  - rule: has(self.spec) != has(self.name)
                    message: give either spec, for a user on each node, or the name of a shared AMQPUser
                  properties:
                    as:
                      description: Templates see its credential as amqp.AS.KEY.
                      type: string
                      maxLength: 32
                      pattern: '^[A-Za-z_][A-Za-z0-9_]*$'
                      x-kubernetes-validations:
                      - rule: >-
                          !(self in ['type', 'provider', 'username', 'password', 'host', 'hosts', 'port',
                          'vhost', 'vhosts', 'uri', 'transport_url'])
                        message: it is reserved, since amqpUser's credential has a key of that name
                    name:
                      description: An existing AMQPUser in this namespace, which all nodes share.
                      type: string
                      maxLength: 253
                      pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                    spec: *user
              serviceAccountName:
                description: The account in this namespace as which nodeResources are written.
                type: string
                maxLength: 253
                pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
              nodeResources:
                description: >-
                  Manifests that are made for each node, in this namespace. They are ready before its pod
                  starts, and go after it. Their strings are templates that see what amqpUser sees, and
                  node.addresses.
                type: array
                maxItems: 32
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [apiVersion, kind, metadata]
                  properties:
                    apiVersion: {type: string, minLength: 1}
                    kind: {type: string, minLength: 1}
                    metadata:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required: [name]
                      properties:
                        name: {type: string, minLength: 1}
              templateSyntax:
                description: With Jinja2, templates print and trim as Ansible's do. If unset, values print as JSON.
                type: string
                enum: [Jinja2]
              partials:
                description: Templates that the others can include or import, by name.
                type: object
                maxProperties: 256
                additionalProperties: {type: string}
              values:
                description: What templates see as values, before valuesFrom and overrides.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: Secrets and ConfigMaps whose keys templates see as values.NAME.KEY. They are watched.
                type: array
                maxItems: 64
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  x-kubernetes-validations:
                  - rule: has(self.secretRef) != has(self.configMapRef)
                    message: give either secretRef or configMapRef
                  properties:
                    name:
                      description: The key under values.
                      type: string
                      maxLength: 63
                      pattern: '^[A-Za-z_][A-Za-z0-9_]*$'
                    secretRef:
                      description: A Secret in this namespace. Only configs that are Secrets see it.
                      type: object
                      required: [name]
                      properties:
                        name: &source-name
                          description: Its name, or a template for it that sees what amqpUser sees.
                          type: string
                          maxLength: 253
                          pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|[{][{%]'
                    configMapRef:
                      description: A ConfigMap in this namespace.
                      type: object
                      required: [name]
                      properties:
                        name: *source-name
              overrides:
                description: Changes for some nodes. They are merged in order, and the later wins.
                type: array
                maxItems: 1024
                items:
                  type: object
                  x-kubernetes-validations:
                  - rule: has(self.selector) || has(self.nodeNames)
                    message: an override needs a selector or nodeNames
                  properties:
                    selector:
                      description: The nodes' labels. With nodeNames too, a node must match both.
                      type: object
                      minProperties: 1
                      properties: &label-selector
                        matchLabels:
                          type: object
                          minProperties: 1
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          minItems: 1
                          items:
                            type: object
                            required: [key, operator]
                            x-kubernetes-validations:
                            - rule: "self.operator in ['Exists', 'DoesNotExist'] ? !has(self.values) || size(self.values) == 0 : has(self.values) && size(self.values) > 0"
                              message: Exists and DoesNotExist take no values, and the other operators need them
                            properties:
                              key: {type: string}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]}
                              values:
                                type: array
                                items: {type: string}
                    nodeNames:
                      description: The nodes' names.
                      type: array
                      minItems: 1
                      items: {type: string}
                    values:
                      description: Maps are merged at every depth, and anything else replaces what was there.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    containers:
                      description: Changes to the template's containers and init containers.
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name:
                            description: The container to change.
                            type: string
                          image:
                            description: Replaces its image.
                            type: string
                            minLength: 1
                          resources:
                            description: Merged into its resources.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          env:
                            description: Each replaces the variable of its name, or is added.
                            type: array
                            items:
                              type: object
                              required: [name]
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                name: {type: string}
              configs:
                description: Rendered for each node into immutable objects with generated names.
                type: array
                maxItems: 32
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name, files]
                  properties:
                    name:
                      description: The name by which the pod template refers to it.
                      type: string
                      maxLength: 253
                      pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                    kind:
                      description: Secret if unset. A ConfigMap's templates see no secret value.
                      type: string
                      enum: [Secret, ConfigMap]
                    files:
                      description: From each key to a template that sees node, values and amqp.
                      type: object
                      minProperties: 1
                      additionalProperties: {type: string}
              rollout:
                description: How nodes get a change. A new node gets the newest at once, and a lost pod returns as it was.
                type: object
                properties:
                  strategy:
                    description: With OnDelete, a node is updated when its pod is deleted. RollingUpdate if unset.
                    type: string
                    enum: [RollingUpdate, OnDelete]
                  maxUnavailable:
                    description: A count, or a percentage of the desired nodes, rounded up. 1 if unset.
                    x-kubernetes-int-or-string: true
                    minimum: 1
                    pattern: '^(100|[1-9][0-9]?)%$'
                  minReadySeconds:
                    description: How long a pod must be Ready to count as available.
                    type: integer
                    format: int32
                    minimum: 0
                  paused:
                    description: Change no node, except to mend one that this rollout broke.
                    type: boolean
                  perDomain:
                    description: A second budget, for each value of a node label.
                    type: object
                    required: [topologyKey]
                    properties:
                      topologyKey:
                        description: The label. The nodes that lack it are one domain.
                        type: string
                        minLength: 1
                      maxUnavailable:
                        description: A count, or a percentage of the domain's nodes, rounded up. 1 if unset.
                        x-kubernetes-int-or-string: true
                        minimum: 1
                        pattern: '^(100|[1-9][0-9]?)%$'
                  canary:
                    description: The nodes that get each change first. The rest wait until these have stayed Ready with it.
                    type: object
                    required: [nodes]
                    properties:
                      nodes:
                        description: How many.
                        type: integer
                        format: int32
                        minimum: 0
                      soak:
                        description: For how long, such as 10m. No time if unset.
                        type: string
                        maxLength: 16
                        x-kubernetes-validations:
                          - rule: self.matches('^([0-9]+([.][0-9]+)?[hms])+$')
                            message: must be in hours, minutes or seconds, such as 720h or 1m30s
                  windows:
                    description: Turns start only inside one of these. At any time if there are none.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      required: [from, to]
                      properties:
                        days:
                          description: The days on which it opens. Every day if unset.
                          type: array
                          minItems: 1
                          x-kubernetes-list-type: set
                          items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                        from:
                          description: When it opens, such as "22:00".
                          type: string
                          pattern: '^([01]?[0-9]|2[0-3]):[0-5][0-9]$'
                        to:
                          description: When it closes. That is on the next day unless it is later than from.
                          type: string
                          pattern: '^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$'
                        timeZone:
                          description: A name from the time zone database, such as Europe/Berlin. UTC if unset.
                          type: string
                          maxLength: 64
              revisionHistoryLimit:
                description: How many earlier revisions `lockstep rollout undo` can return to. 10 if unset.
                type: integer
                format: int32
                minimum: 0
                maximum: 1000
              takeOver:
                description: The pods of other controllers that this set replaces, each in its node's turn.
                type: object
                required: [selector]
                properties:
                  selector:
                    description: The labels of those pods, in this namespace.
                    type: object
                    minProperties: 1
                    properties: *label-selector
              drain:
                description: A Job that must succeed before a node's pod goes.
                type: object
                required: [jobTemplate]
                properties:
                  jobTemplate:
                    description: The Job's metadata and spec. Its containers get NODE_NAME.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  timeout:
                    description: After this, or a failure, the node waits for approval. 1h if unset.
                    type: string
                    maxLength: 16
                    x-kubernetes-validations:
                      - rule: self.matches('^([0-9]+([.][0-9]+)?[hms])+$')
                        message: must be in hours, minutes or seconds, such as 720h or 1m30s
                      - rule: >-
                          !self.matches('^([0-9]+([.][0-9]+)?[hms])+$') || duration(self) >= duration('1s')
                          || oldSelf.hasValue() && oldSelf.value() == self
                        optionalOldSelf: true
                        message: must be at least 1s
                  before:
                    description: >-
                      When it runs. With Eviction, a cordon starts it, and evictions are refused until it
                      has succeeded. Removal and Eviction if unset.
                    type: array
                    x-kubernetes-list-type: set
                    items: {type: string, enum: [Removal, Update, Eviction]}
              removalLimit:
                description: >-
                  How many nodes may be removed in an hour without approval: a count, or a percentage
                  of the fleet. If unset, fewer than half of a fleet of up to 20, then 10 or 25%,
                  whichever is more, and always at least 1.
                x-kubernetes-int-or-string: true
                minimum: 0
                pattern: '^(100|[1-9]?[0-9])%$'
              heldNodes:
                description: They get no change and are not removed. A lost pod returns as it was, and revocation wins.
                type: array
                items: {type: string}
              revokedNodes:
                description: Their broker users and pods go at once, past any drain, budget or limit.
                type: array
                items: {type: string}
          status:
            description: How far the nodes have come.
            type: object
            properties:
              desired:
                description: The nodes that should have a pod, or keep one.
                type: integer
              ready:
                description: Those whose pod is Ready.
                type: integer
              updated:
                description: Those whose user, config and pod are the wanted ones.
                type: integer
              available:
                description: Those whose pod has been Ready for minReadySeconds.
                type: integer
              skipped:
                description: Those that are down, tainted, held or cordoned for a drain, and so get no change.
                type: integer
              leaving:
                description: Other nodes, whose children are being removed or wait to be.
                type: integer
              leavingNodes:
                description: The first 100 of those.
                type: array
                items: {type: string}
              rotatedFor:
                description: The value of the annotation lockstep.dev/rotate that this status has taken in.
                type: string
              restartedFor:
                description: The same for lockstep.dev/restart.
                type: string
              nextWindow:
                description: When the next of rollout.windows opens, while nodes wait for it.
                type: string
                format: date-time
              problems:
                description: The gravest problems, at most one for a node.
                type: array
                maxItems: 20
                items:
                  type: object
                  properties:
                    node: {type: string}
                    reason: {type: string}
                    message: {type: string}
              approval:
                description: What waits for a person. Absent if nothing does.
                type: object
                properties:
                  token:
                    description: Set the annotation lockstep.dev/approve to this. It works once.
                    type: string
                  count:
                    description: How many nodes it stands for.
                    type: integer
                  nodes:
                    description: The first of them.
                    type: array
                    maxItems: 100
                    items: {type: string}
              observedGeneration:
                description: The generation that this status describes.
                type: integer
                format: int64
              conditions:
                description: Ready, Reconciling and Stalled.
                type: array
                maxItems: 8
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer, format: int64}
                    lastTransitionTime: {type: string, format: date-time}
