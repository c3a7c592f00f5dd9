image:
  # Where you pushed the output of `make images`: REGISTRY/lockstep-gateway and so on.
  registry: localhost
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

log:
  level: info
  format: json

rbac:
  create: true
  # The only namespaces that Lockstep watches and may touch. Empty: all.
  namespaces: []
  # The accounts that ManifestSets may act as. Nothing is granted by default.
  #   - {namespace: openstack, serviceAccounts: [deployer]}
  impersonate: []
  # Further kinds that ManifestSets contain. The gateway may list and watch them, to notice drift.
  #   - {apiGroups: [cert-manager.io], resources: [certificates]}
  watch: []

tls:
  # generated: a Job makes an authority and certificates once, inside the cluster.
  # cert-manager: Certificate resources.
  # existing: you supply each part's tlsSecret, with tls.crt, tls.key and ca.crt.
  # disabled: plain text and no authorisation, for a service mesh that provides both.
  mode: generated
  # The name in the gateway's certificate. Default: RELEASE-gateway.NAMESPACE.
  gatewayIdentity: ""
  # Other programs that may call services. Each gets the Secret RELEASE-client-NAME-tls, unless it
  # has an identity of its own from the same authority.
  #   - {name: inventory-report, services: [nodes]}
  clients: []
  certManager:
    # It must fill ca.crt. Default: an authority of this release's own.
    issuerRef: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the gRPC ports, beside the gateway.
  callers: []
  # Peers that may reach the metrics ports. Empty: any.
  scrapers: []
  # Egress rules for the amqp service, which must cover DNS and your brokers. Empty: anywhere.
  brokerEgress: []

monitoring:
  # These two need the Prometheus operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap with the label grafana_dashboard.
  dashboard: false
  labels: {}

# Null on OpenShift, which assigns the user.
runAsUser: 65532

# Each of the four parts takes these keys, and also: digest, tlsSecret, extraArgs, podLabels,
# podAnnotations, nodeSelector, tolerations, affinity and priorityClassName.
gateway:
  # One leads, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 3, targetCPUUtilization: 80}
naming:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, targetCPUUtilization: 80}
amqp:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, targetCPUUtilization: 80}
nodes:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, targetCPUUtilization: 80}
