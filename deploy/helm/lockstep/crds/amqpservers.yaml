# A rule with optionalOldSelf accepts a value that has not changed, so that an object which was stored
# without the rule can still be updated, revoked and deleted.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: amqpservers.lockstep.dev
spec:
  group: lockstep.dev
  scope: Namespaced
  names:
    kind: AMQPServer
    plural: amqpservers
    singular: amqpserver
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
    - {name: Version, type: string, jsonPath: .status.version}
    - {name: URL, type: string, jsonPath: .spec.management.url}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - name: Message
      type: string
      priority: 1
      jsonPath: '.status.conditions[?(@.type=="Ready")].message'
    schema:
      openAPIV3Schema:
        description: An existing RabbitMQ broker on which Lockstep manages users.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            description: Where the broker is, and who may use it.
            type: object
            required: [management, amqp]
            properties:
              management:
                description: The management API.
                type: object
                required: [url, credentialsSecretRef]
                properties:
                  url:
                    description: >-
                      The address of the management UI, with any path prefix but without /api. Its
                      scheme decides on TLS.
                    type: string
                    maxLength: 2048
                    pattern: '^https?://[^/@?#\s]+(/[^?#\s]*)?$'
                  credentialsSecretRef:
                    description: An account with the administrator tag. Lockstep never changes it.
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: A Secret in this namespace with the keys username and password.
                        type: string
                        maxLength: 253
                        pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                  tls:
                    description: Whom to trust at an https URL.
                    type: object
                    properties:
                      caSecretKeyRef:
                        description: The only authorities to trust, as PEM. Without it, the system's.
                        type: object
                        required: [name, key]
                        properties:
                          name:
                            description: A Secret in this namespace. It is watched.
                            type: string
                            maxLength: 253
                            pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                          key:
                            description: Such as ca.crt.
                            type: string
                            minLength: 1
                      serverName:
                        description: The name to verify, where it is not the host that is dialled.
                        type: string
                        maxLength: 253
                x-kubernetes-validations:
                - rule: "!has(self.tls) || self.url.startsWith('https://')"
                  message: tls needs an https URL
              amqp:
                description: Where clients connect. A change gives every user a new Secret.
                type: object
                required: [hosts]
                properties:
                  hosts:
                    description: >-
                      Each is HOST:PORT. transport_url has all of them; host, port and uri have the
                      first.
                    type: array
                    minItems: 1
                    maxItems: 64
                    x-kubernetes-validations:
                    - rule: >-
                        self.all(h, int(h.find('[0-9]+$')) >= 1 && int(h.find('[0-9]+$')) <= 65535)
                        || oldSelf.hasValue() && oldSelf.value() == self
                      optionalOldSelf: true
                      message: a port must be from 1 to 65535
                    items:
                      type: string
                      maxLength: 260
                      pattern: '^([-._A-Za-z0-9]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}$'
                  tls:
                    description: TLS for AMQP. The authority also goes into each Secret as ca.crt.
                    type: object
                    required: [enabled]
                    properties:
                      enabled:
                        description: Whether the hosts speak TLS.
                        type: boolean
                      caSecretKeyRef:
                        description: The only authorities to trust, as PEM. Without it, the system's.
                        type: object
                        required: [name, key]
                        properties:
                          name:
                            description: A Secret in this namespace. It is watched.
                            type: string
                            maxLength: 253
                            pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                          key:
                            description: Such as ca.crt.
                            type: string
                            minLength: 1
                      serverName:
                        description: The name to verify, where it is not the host that is dialled.
                        type: string
                        maxLength: 253
              vhosts:
                description: >-
                  Vhosts to create and keep as described, before any user. None is ever deleted, and one
                  that leaves this list stays as it is.
                type: array
                maxItems: 256
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      description: Its name.
                      type: string
                      minLength: 1
                      maxLength: 255
                      x-kubernetes-validations:
                      - rule: self != '.' && self != '..'
                        message: RabbitMQ's management API cannot address a vhost named . or ..
                    defaultQueueType:
                      description: >-
                        The type of new queues whose clients name none. Left as it is if unset. RabbitMQ
                        3.10 has no such setting.
                      type: string
                      enum: [classic, quorum, stream]
                    limits:
                      description: Limits for the whole vhost. One that is not set here is removed.
                      type: object
                      properties:
                        connections:
                          description: The most connections at once, Lockstep's proofs of logins included.
                          type: integer
                          format: int32
                          minimum: 0
                          maximum: 2147483647
                        queues:
                          description: The most queues.
                          type: integer
                          format: int32
                          minimum: 0
                          maximum: 2147483647
              checkInterval:
                description: How often all users are compared with the broker. At least 1s; 30s if unset.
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
              verifyLogin:
                description: >-
                  Whether a credential is published only after a real login with it. True if unset; set
                  false where Lockstep cannot reach the AMQP port.
                type: boolean
              ownerId:
                description: >-
                  Tells this installation's broker users from those of another. The UID of the
                  kube-system namespace if unset. After a cluster restore, set it to the old
                  status.ownerId.
                type: string
                minLength: 1
                maxLength: 253
              allow:
                description: What AMQPUsers may ask for. An empty list grants nothing, and ["*"] all.
                type: object
                properties:
                  namespaces:
                    description: Other namespaces whose AMQPUsers may use this server.
                    type: array
                    maxItems: 10000
                    items: {type: string}
                  vhosts:
                    description: The vhosts that those namespaces may use. This one may use any.
                    type: array
                    maxItems: 10000
                    items: {type: string}
                  tags:
                    description: The tags that any AMQPUser may have, such as monitoring.
                    type: array
                    maxItems: 10000
                    items: {type: string}
                  adopt:
                    description: The existing broker users that an AMQPUser may take over.
                    type: array
                    maxItems: 10000
                    items: {type: string}
          status:
            description: What Lockstep last saw.
            type: object
            properties:
              version:
                description: RabbitMQ's version.
                type: string
              ownerId:
                description: The owner id in use. Keep it with your backups.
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
