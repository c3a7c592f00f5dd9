# For the sandbox only: a kind with the shape of cert-manager's Certificate. Once it exists, the
# simulator gives each Certificate a Secret.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: certificates.cert-manager.io
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Certificate, plural: certificates}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [secretName]
            x-kubernetes-preserve-unknown-fields: true
            properties:
              secretName: {type: string}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
