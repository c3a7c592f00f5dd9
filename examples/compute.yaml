# An agent on every compute node, each with its own RabbitMQ user and its own immutable config.
# Its users have all rights. openstack/nova-compute.yaml has rights that keep nodes apart.
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata:
  name: nova-compute
spec:
  template:
    spec:
      nodeSelector: {role: compute}
      containers:
      - name: agent
        image: nova-compute:1
        volumeMounts: [{name: config, mountPath: /etc/nova}]
      volumes:
      - name: config
        secret: {secretName: nova-config}  # Lockstep points this at the node's own version.
  amqpUser:
    serverRef: {name: rabbit}
    user: "compute-{{ node.name }}"
  values:
    workers: 4
  configs:
  - name: nova-config
    files:
      nova.conf: |
        [DEFAULT]
        host = {{ node.name }}
        workers = {{ values.workers }}
        transport_url = {{ amqp.transport_url }}
  rollout:
    maxUnavailable: 1
