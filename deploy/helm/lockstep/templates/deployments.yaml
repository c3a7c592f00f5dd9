{{- $tls := ne .Values.tls.mode "disabled" }}
{{- range $part := list "gateway" "naming" "amqp" "nodes" }}
{{- $this := list $ $part }}
{{- $values := get $.Values $part }}
{{- $isGateway := eq $part "gateway" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "lockstep.metadata" $this | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lockstep.metadata" $this | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "lockstep.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "lockstep.selector" $this | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "lockstep.partName" $this }}
      automountServiceAccountToken: {{ $isGateway }}
      {{- include "lockstep.podSettings" $this | nindent 6 }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "lockstep.selector" $this | nindent 12 }}
      containers:
      - name: {{ $part }}
        {{- include "lockstep.containerSettings" $this | nindent 8 }}
        args:
        - --metrics-listen=:9090
        - --log-level={{ $.Values.log.level }}
        - --log-format={{ $.Values.log.format }}
        {{- if $tls }}
        - --tls-cert=/etc/lockstep/tls/tls.crt
        - --tls-key=/etc/lockstep/tls/tls.key
        - --tls-ca=/etc/lockstep/tls/ca.crt
        {{- end }}
        {{- if $isGateway }}
        - --leader-elect=true
        - --lease-namespace={{ $.Release.Namespace }}
        {{- range list "naming" "amqp" "nodes" }}
        - --{{ . }}-address={{ include "lockstep.host" (list $ .) }}:50051
        {{- end }}
        {{- with $.Values.rbac.namespaces }}
        - --namespaces={{ join "," . }}
        {{- end }}
        {{- else }}
        - --listen=:50051
        {{- if $tls }}
        {{- $callers := list (include "lockstep.gatewayIdentity" $) }}
        - {{ printf "--gateway-identity=%s" (first $callers) | quote }}
        {{- range $.Values.tls.clients }}
        {{- if has $part .services }}
        {{- $callers = append $callers (include "lockstep.clientIdentity" (list $ .)) }}
        {{- end }}
        {{- end }}
        - {{ printf "--allowed-callers=%s" (join "," $callers) | quote }}
        {{- else }}
        - --insecure
        {{- end }}
        {{- end }}
        {{- range $values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 9090}
        {{- if not $isGateway }}
        - {name: grpc, containerPort: 50051}
        # Serve on until the pod has left DNS.
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        {{- end }}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 3
          timeoutSeconds: 3
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        resources: {{- toYaml $values.resources | nindent 10 }}
        {{- if $tls }}
        volumeMounts:
        - {name: tls, mountPath: /etc/lockstep/tls, readOnly: true}
      volumes:
      - name: tls
        secret:
          secretName: {{ include "lockstep.tlsSecret" $this | quote }}
          # Naming the keys holds the pod back until they have been issued.
          items:
          - {key: tls.crt, path: tls.crt}
          - {key: tls.key, path: tls.key}
          - {key: ca.crt, path: ca.crt}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "lockstep.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lockstep.selector" $this | nindent 6 }}
{{- if not $isGateway }}
---
apiVersion: v1
kind: Service
metadata: {{- include "lockstep.metadata" $this | nindent 2 }}
spec:
  # Headless, so that a client sees every replica.
  clusterIP: None
  selector: {{- include "lockstep.selector" $this | nindent 4 }}
  ports:
  - {name: grpc, port: 50051, targetPort: grpc}
{{- end }}
{{- if $values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "lockstep.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "lockstep.partName" $this }}}
  minReplicas: {{ $values.autoscaling.minReplicas }}
  maxReplicas: {{ $values.autoscaling.maxReplicas }}
  metrics:
  - type: Resource
    resource:
      name: cpu
      target: {type: Utilization, averageUtilization: {{ $values.autoscaling.targetCPUUtilization }}}
{{- end }}
{{- end }}
