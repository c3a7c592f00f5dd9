# An account for `lockstep plan` in CI. It can change nothing, but it reads the namespace's Secrets.
# Add `get` for each other kind that your manifests have. docs/plan.md explains it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lockstep-plan
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lockstep-plan
rules:
- apiGroups: [""]
  resources: [configmaps, persistentvolumeclaims, pods, resourcequotas, secrets]
  verbs: [get, list]
- apiGroups: [apps]
  resources: [daemonsets, statefulsets]
  verbs: [get, list]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list]
- apiGroups: [lockstep.dev]
  resources: [amqpusers, manifestsets]
  verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lockstep-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lockstep-plan}
subjects: [{kind: ServiceAccount, name: lockstep-plan}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lockstep-plan
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list]
- apiGroups: [lockstep.dev]
  resources: [amqpservers, configureddaemonsets]
  verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lockstep-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lockstep-plan}
subjects: [{kind: ServiceAccount, name: lockstep-plan, namespace: default}]
