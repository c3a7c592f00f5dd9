# The fleet that docs/migration.md starts from: one config for every node.
apiVersion: v1
kind: Secret
metadata:
  name: agent-shared-config
stringData:
  agent.conf: |
    workers = 4
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      nodeSelector: {role: compute}
      containers:
      - name: agent
        image: agent:1
        volumeMounts: [{name: config, mountPath: /etc/agent}]
      volumes:
      - name: config
        secret: {secretName: agent-shared-config}
