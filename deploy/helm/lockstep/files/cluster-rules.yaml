# What the gateway may do outside any namespace.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
