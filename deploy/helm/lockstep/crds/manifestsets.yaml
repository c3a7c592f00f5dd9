apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: manifestsets.lockstep.dev
spec:
  group: lockstep.dev
  scope: Namespaced
  names:
    kind: ManifestSet
    plural: manifestsets
    singular: manifestset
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
    - {name: Objects, type: integer, jsonPath: .status.total}
    - {name: Healthy, type: integer, jsonPath: .status.ready}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - name: Message
      type: string
      priority: 1
      jsonPath: '.status.conditions[?(@.type=="Ready")].message'
    schema:
      openAPIV3Schema:
        description: >-
          What `lockstep apply` does, kept true from inside the cluster. Whoever may create one can
          act as any service account of its namespace that the gateway may impersonate.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata:
            type: object
            properties:
              name: {type: string, maxLength: 200}
          spec:
            description: The objects that are wanted.
            type: object
            required: [serviceAccountName]
            properties:
              serviceAccountName:
                description: The account as which objects and credential Secrets are read and written.
                type: string
                maxLength: 253
                pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
              amqpUsers:
                description: Credentials for manifests with the annotation lockstep.dev/template.
                type: array
                maxItems: 64
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [as]
                items:
                  type: object
                  required: [name, as]
                  properties:
                    name:
                      description: An AMQPUser in this namespace.
                      type: string
                      maxLength: 253
                      pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                    as:
                      description: Templates see the keys of its Secret as amqp.AS.KEY.
                      type: string
                      maxLength: 63
                      pattern: '^[A-Za-z_][-A-Za-z0-9_]*$'
              resources:
                description: Whole manifests of namespaced objects, in this namespace.
                type: array
                maxItems: 1000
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
              allowReplace:
                description: >-
                  Delete and re-create an object when no update can reach the wanted state. It never
                  covers a PersistentVolumeClaim. False if unset.
                type: boolean
              prune:
                description: Delete the objects that leave the set, or else release them. True if unset.
                type: boolean
              keepVersions:
                description: How many unused old versions of each object to keep. 2 if unset.
                type: integer
                format: int32
                minimum: 0
                maximum: 1000
              deletionPolicy:
                description: With Retain, the objects outlive the set. Delete if unset.
                type: string
                enum: [Delete, Retain]
          status:
            description: How the objects are doing.
            type: object
            properties:
              total:
                description: How many objects the set has.
                type: integer
                format: int32
              ready:
                description: How many of them are applied and healthy.
                type: integer
                format: int32
              objects:
                description: The objects. Of more than 100, those that are not ready come first.
                type: array
                maxItems: 100
                items:
                  type: object
                  required: [kind, name, ready]
                  properties:
                    kind: {type: string}
                    name:
                      description: Its name in the cluster.
                      type: string
                    versionOf:
                      description: Its name in the manifest, if the one in the cluster is generated.
                      type: string
                    ready:
                      description: Whether it is applied and healthy.
                      type: boolean
                    reason:
                      description: Why it is not ready, in one word.
                      type: string
                    message:
                      description: Why it is not ready, and what to do.
                      type: string
                    note:
                      description: What there is to know about its last change.
                      type: string
              observedGeneration:
                description: The generation that this status describes.
                type: integer
                format: int64
              conditions:
                description: Ready, Reconciling, Stalled and Contested.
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
