# A plain Deployment whose config holds a broker credential. A rotation of the AMQPUser makes a new
# version of the config, rolls the pods, and only then retires the old user.
#
# The gateway must be allowed to impersonate `deployer`: see rbac.impersonate in the chart.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: deployer}]
---
apiVersion: lockstep.dev/v1
kind: AMQPUser
metadata:
  name: nova-api
spec:
  serverRef: {name: rabbit}
  user: nova-api
---
apiVersion: lockstep.dev/v1
kind: ManifestSet
metadata:
  name: nova-api
spec:
  serviceAccountName: deployer
  amqpUsers: [{name: nova-api, as: api}]
  resources:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: nova-api-config
      annotations: {lockstep.dev/template: "true"}
    immutable: true
    stringData:
      nova.conf: |
        [DEFAULT]
        transport_url = {{ amqp.api.transport_url }}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: nova-api
    spec:
      replicas: 2
      selector:
        matchLabels: {app: nova-api}
      template:
        metadata:
          labels: {app: nova-api}
        spec:
          containers:
          - name: api
            image: nova-api:1
            volumeMounts: [{name: config, mountPath: /etc/nova}]
          volumes:
          - name: config
            secret: {secretName: nova-api-config}
