# A broker user for a plain Deployment, replaced every 30 days. It needs examples/server.yaml.
apiVersion: lockstep.dev/v1
kind: AMQPUser
metadata:
  name: nova-api
spec:
  serverRef: {name: rabbit}
  user: nova-api
  vhosts:
  - name: nova
    topicPermissions: [{exchange: nova, write: "^compute", read: ".*"}]
  limits: {connections: 50}
  rotation: {every: 720h}
  copyToSecret: nova-api-amqp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nova-api
spec:
  selector:
    matchLabels: {app: nova-api}
  template:
    metadata:
      labels: {app: nova-api}
    spec:
      containers:
      - name: api
        image: nova-api:1
        env:
        - name: OS_DEFAULT__TRANSPORT_URL
          valueFrom:
            secretKeyRef: {name: nova-api-amqp, key: transport_url}
