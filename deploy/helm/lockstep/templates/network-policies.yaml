{{- if .Values.networkPolicy.enabled }}
{{- $settings := .Values.networkPolicy }}
{{- range $part := list "gateway" "naming" "amqp" "nodes" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lockstep.metadata" (list $ $part) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lockstep.selector" (list $ $part) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{port: 9090, protocol: TCP}]
    {{- with $settings.scrapers }}
    from: {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- if ne $part "gateway" }}
  - ports: [{port: 50051, protocol: TCP}]
    from:
    - podSelector:
        matchLabels: {{- include "lockstep.selector" (list $ "gateway") | nindent 10 }}
    {{- with $settings.callers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
  {{- /* No policy can name the API server portably. naming and nodes call nobody. */}}
  {{- if eq $part "gateway" }}
  egress: [{}]
  {{- else if eq $part "amqp" }}
  egress: {{- $settings.brokerEgress | default (list dict) | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
{{- if eq .Values.tls.mode "generated" }}
---
# Lets the Job reach the API server in a namespace that denies everything by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lockstep.metadata" (list $ "issuer") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lockstep.selector" (list $ "issuer") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: [{}]
{{- end }}
{{- end }}
