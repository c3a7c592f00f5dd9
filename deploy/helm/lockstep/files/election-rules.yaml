# What the gateway may do in its own namespace. Creation cannot be limited by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [lockstep-gateway]
  verbs: [get, update]
