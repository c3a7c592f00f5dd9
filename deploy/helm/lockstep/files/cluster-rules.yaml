# What the gateway may do outside any namespace.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# Whether a namespace is being deleted, and kube-system's UID as the default ownerId.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
