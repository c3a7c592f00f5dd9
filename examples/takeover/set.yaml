# The same fleet as a ConfiguredDaemonSet, with a broker user and a config for each node.
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata:
  name: agent
spec:
  takeOver:
    selector:
      matchLabels: {app: agent}  # The DaemonSet's pods.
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
        secret: {secretName: agent-config}  # Lockstep points this at the node's own version.
  amqpUser:
    serverRef: {name: rabbit}
    user: "agent-{{ node.name }}"
  values:
    workers: 4
  configs:
  - name: agent-config
    files:
      agent.conf: |
        host = {{ node.name }}
        workers = {{ values.workers }}
        transport_url = {{ amqp.transport_url }}
  rollout:
    maxUnavailable: 2
    canary: {nodes: 1, soak: 2s}
