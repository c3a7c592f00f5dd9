# A rule with optionalOldSelf accepts a value that has not changed, so that an object which was stored
# without the rule can still be updated, revoked and deleted.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: amqpusers.lockstep.dev
spec:
  group: lockstep.dev
  scope: Namespaced
  names:
    kind: AMQPUser
    plural: amqpusers
    singular: amqpuser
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
    - {name: Username, type: string, jsonPath: .status.username}
    - {name: Secret, type: string, jsonPath: .status.secretName}
    - {name: Issued, type: date, jsonPath: .status.issuedAt}
    - {name: Retiring, type: string, priority: 1, jsonPath: '.status.retiring[*].username'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - name: Message
      type: string
      priority: 1
      jsonPath: '.status.conditions[?(@.type=="Ready")].message'
    schema:
      openAPIV3Schema:
        description: >-
          A workload's identity on a broker: a RabbitMQ user, its rights, and a Secret to log in with.
          A new value in the annotation lockstep.dev/rotate starts a rotation.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            description: The user that is wanted.
            type: object
            required: [serverRef]
            x-kubernetes-validations:
            - rule: "!has(self.passwordSecretKeyRef) || !has(self.rotation)"
              message: a supplied password cannot be rotated; change it in its Secret
            properties:
              serverRef:
                description: >-
                  The AMQPServer. A change is a rotation onto the other broker, and the old broker's
                  user stays while anything holds it.
                type: object
                required: [name]
                properties:
                  name:
                    description: Its name.
                    type: string
                    maxLength: 253
                    pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                  namespace:
                    description: Its namespace, if not this one. Its allow.namespaces must list this one.
                    type: string
                    maxLength: 63
                    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
              user:
                description: >-
                  The broker user's name; NAMESPACE.NAME if unset. A rotation adds a suffix, so take the
                  name from the Secret. A change issues a new user and retires the old one.
                type: string
                minLength: 1
                maxLength: 990
                x-kubernetes-validations:
                - rule: >-
                    !(self in ['.', '..', 'bulk-delete', 'without-permissions'])
                    || oldSelf.hasValue() && oldSelf.value() == self
                  optionalOldSelf: true
                  message: RabbitMQ's management API cannot address a user of this name
              passwordSecretKeyRef:
                description: A password of your own. A change is set in place. Generated if unset.
                type: object
                required: [name]
                properties:
                  name:
                    description: A Secret in this namespace. It is watched.
                    type: string
                    maxLength: 253
                    pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                  key:
                    description: The key that holds the password; password if unset.
                    type: string
                    minLength: 1
              vhosts:
                description: All rights on "/" if empty. The first goes into the Secret.
                type: array
                maxItems: 256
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
                      description: Created if missing, and never deleted. Its settings are the server's.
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
                      maxItems: 256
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
                items: {type: string, minLength: 1, maxLength: 255}
                x-kubernetes-validations:
                - rule: >-
                    self.all(t, t.matches('^[!-+--~]+$'))
                    || oldSelf.hasValue() && oldSelf.value() == self
                  optionalOldSelf: true
                  message: a tag must be ASCII, without spaces or commas
                - rule: >-
                    self.all(t, t != 'protected' && !t.startsWith('lockstep:'))
                    || oldSelf.hasValue() && oldSelf.value() == self
                  optionalOldSelf: true
                  message: 'the tag protected, and those that start with lockstep:, are reserved'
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
                    description: The age at which a credential is replaced, such as 720h. Never if unset.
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
                    description: >-
                      This long after its successor's proof, an old user is deleted even if it is in
                      use. Never if unset.
                    type: string
                    maxLength: 16
                    x-kubernetes-validations:
                      - rule: self.matches('^([0-9]+([.][0-9]+)?[hms])+$')
                        message: must be in hours, minutes or seconds, such as 720h or 1m30s
              copyToSecret:
                description: Also keep the current credential in a mutable Secret of this name.
                type: string
                maxLength: 253
                pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
              revoked:
                description: Delete all its broker users and Secrets at once, in use or not, and issue none.
                type: boolean
              adopt:
                description: >-
                  Take over an existing broker user of this name, which the server's allow.adopt must
                  list. Its password never changes by this: passwordSecretKeyRef must have the present
                  one. Without it, a second user is issued, and the adopted one stays while this is true.
                type: boolean
              deletionPolicy:
                description: With Retain, its broker users and Secrets outlive it. Delete if unset.
                type: string
                enum: [Delete, Retain]
          status:
            description: What has been issued and proven.
            type: object
            properties:
              username:
                description: The current broker user.
                type: string
              secretName:
                description: The immutable Secret with its credential.
                type: string
              movingFrom:
                description: >-
                  The AMQPServer that this credential is for, as NAMESPACE/NAME, until one for a changed
                  serverRef is published.
                type: string
              issuedAt:
                description: When its password came into use.
                type: string
                format: date-time
              rotatedFor:
                description: The value of the annotation lockstep.dev/rotate that it answers.
                type: string
              lastSerial:
                description: How many credential Secrets have been made. No name is used twice.
                type: integer
                format: int32
              retiring:
                description: Replaced broker users that still exist, oldest first.
                type: array
                maxItems: 32
                items:
                  type: object
                  required: [username]
                  properties:
                    username:
                      description: The broker user.
                      type: string
                    server:
                      description: Its AMQPServer, as NAMESPACE/NAME. That of serverRef if unset.
                      type: string
                    secretNames:
                      description: The Secrets that have or had its credential.
                      type: array
                      items: {type: string}
                    since:
                      description: When its successor was proven.
                      type: string
                      format: date-time
                    heldBy:
                      description: The pods, workloads and connections that it waits for.
                      type: array
                      maxItems: 18
                      items: {type: string}
                    message:
                      description: What else keeps it, such as a broker that answers slowly.
                      type: string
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
