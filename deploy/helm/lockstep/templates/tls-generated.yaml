{{- /*
The chart renders no key, so every rendering is the same. It declares empty Secrets, and a Job fills
them once.
*/}}
{{- if eq .Values.tls.mode "generated" }}
{{- $this := list $ "issuer" }}
{{- $name := include "lockstep.partName" $this }}
{{- $certificates := (include "lockstep.certificates" . | fromYaml).list }}
{{- $secrets := list (printf "%s-ca" (include "lockstep.name" .)) }}
{{- range $certificates }}{{ $secrets = append $secrets .secret }}{{ end }}
{{- range $secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote . }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "lockstep.selector" $this | nindent 4 }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "lockstep.metadata" $this | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "lockstep.metadata" $this | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson $secrets }}
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "lockstep.metadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job's template is immutable, so anything that could change it changes the name. */}}
  name: {{ $name }}-{{ list .Values .Chart.Version .Release.Revision | toJson | sha256sum | trunc 8 }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lockstep.selector" $this | nindent 4 }}
spec:
  template:
    metadata:
      labels: {{- include "lockstep.selector" $this | nindent 8 }}
    spec:
      restartPolicy: OnFailure
      serviceAccountName: {{ $name }}
      {{- include "lockstep.podSettings" (list $ "gateway") | nindent 6 }}
      containers:
      - name: issuer
        {{- include "lockstep.containerSettings" (list $ "gateway") | nindent 8 }}
        command: [lockstep-issuer]
        args:
        - --authority={{ first $secrets }}
        {{- range $certificates }}
        - {{ printf "--%s=%s=%s" .usage .secret .name | quote }}
        {{- end }}
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 128Mi}
{{- end }}
