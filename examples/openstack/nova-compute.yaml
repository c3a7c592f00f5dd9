# nova-compute, with two broker users for each node and only the rights that oslo.messaging needs.
# It needs examples/server.yaml. docs/openstack.md explains it, and adds cells and certificates.
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata:
  name: nova-compute
spec:
  template:
    spec:
      nodeSelector: {role: compute}
      hostNetwork: true
      terminationGracePeriodSeconds: 120
      containers:
      - name: nova-compute
        image: nova-compute:1
        command: [nova-compute, --config-file, /etc/nova/nova.conf]
        securityContext: {privileged: true}
        volumeMounts:
        - {name: config, mountPath: /etc/nova, readOnly: true}
        - {name: state, mountPath: /var/lib/nova}
        - {name: libvirt, mountPath: /run/libvirt}
      volumes:
      - {name: config, secret: {secretName: nova-config}}
      - {name: state, hostPath: {path: /var/lib/nova}}
      - {name: libvirt, hostPath: {path: /run/libvirt}}

  # For RPC. A node reads its own queue, and sends to the conductor and the schedulers.
  amqpUser:
    serverRef: {name: rabbit}
    user: "compute-{{ node.name }}"
    vhosts:
    - name: nova
      permissions:
        configure: '^(nova|compute|compute\.{{ regexEscape(node.name) }}|compute_fanout(_[0-9a-f]{32})?|reply_[0-9a-f]{32}|scheduler_fanout)$'
        write: '^(nova|amq\.default|compute|compute\.{{ regexEscape(node.name) }}|compute_fanout_[0-9a-f]{32}|scheduler_fanout)$'
        read: '^(nova|compute|compute\.{{ regexEscape(node.name) }}|compute_fanout(_[0-9a-f]{32})?|reply_[0-9a-f]{32})$'
      topicPermissions:
      - exchange: nova
        write: '^conductor$'
        read: '^compute(\.{{ regexEscape(node.name) }})?$'
    rotation: {every: 720h}

  # For notifications, which a node can send but not read. They often have a server of their own.
  amqpUsers:
  - as: notify
    spec:
      serverRef: {name: rabbit}
      user: "notify-{{ node.name }}"
      vhosts:
      - name: notifications
        permissions:
          configure: '^(nova|(versioned_)?notifications\.(info|error))$'
          write: '^(nova|(versioned_)?notifications\.(info|error))$'
          read: '^nova$'
      rotation: {every: 720h}

  configs:
  - name: nova-config
    files:
      nova.conf: |
        [DEFAULT]
        host = {{ node.name }}
        my_ip = {{ node.addresses.InternalIP }}
        compute_driver = libvirt.LibvirtDriver
        state_path = /var/lib/nova
        transport_url = {{ amqp.transport_url }}

        [oslo_messaging_notifications]
        driver = messagingv2
        transport_url = {{ amqp.notify.transport_url }}

  rollout:
    maxUnavailable: 10%
