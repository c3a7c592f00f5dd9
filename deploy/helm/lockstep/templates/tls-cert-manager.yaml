{{- if eq .Values.tls.mode "cert-manager" }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- $ca := include "lockstep.partName" (list $ "ca") }}
{{- $issuer = dict "kind" "Issuer" "name" $ca }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "lockstep.metadata" (list $ "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "lockstep.metadata" (list $ "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $ca }}
  secretName: {{ $ca }}
  duration: 87600h
  # With the same key, certificates from before a renewal stay valid.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ include "lockstep.partName" (list $ "self-signed") }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "lockstep.metadata" (list $ "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $ca }}}
{{- end }}
{{- range (include "lockstep.certificates" . | fromYaml).list }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ quote .secret }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "lockstep.selector" (list $ "issuer") | nindent 4 }}
spec:
  secretName: {{ quote .secret }}
  {{ ternary "uris" "dnsNames" (contains "://" .name) }}: [{{ quote .name }}]
  usages: [digital signature, {{ .usage }} auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- toYaml $issuer | nindent 4 }}
{{- end }}
{{- end }}
