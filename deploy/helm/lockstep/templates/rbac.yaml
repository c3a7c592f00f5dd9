{{/* Takes (list $ NAMESPACE NAME RULES), and grants the gateway RULES. No namespace: everywhere. */}}
{{- define "lockstep.grant" }}
{{- $ := first . }}
{{- $namespace := index . 1 }}
{{- $kind := ternary "Role" "ClusterRole" (ne $namespace "") }}
{{- /* Two releases in different namespaces must not share a role. */}}
{{- $name := printf "%s:%s:%s" $.Release.Namespace (include "lockstep.name" $) (index . 2) }}
{{- $metadata := dict "name" $name "labels" (include "lockstep.selector" (list $ "gateway") | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml (last .) | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
- kind: ServiceAccount
  name: {{ include "lockstep.partName" (list $ "gateway") }}
  namespace: {{ quote $.Release.Namespace }}
{{- end }}

{{- if .Values.rbac.create }}
{{- /* kube-system's UID is the default ownerId; the others are read to see if they are terminating. */}}
{{- $namespaces := dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "get") }}
{{- with .Values.rbac.namespaces }}
{{- $_ := set $namespaces "resourceNames" (append . "kube-system" | uniq) }}
{{- end }}
{{- include "lockstep.grant" (list $ "" "cluster" (append (.Files.Get "files/cluster-rules.yaml" | fromYamlArray) $namespaces)) }}

{{- $rules := .Files.Get "files/namespace-rules.yaml" | fromYamlArray }}
{{- range .Values.rbac.watch }}
{{- $rules = append $rules (merge (dict "verbs" (list "get" "list" "watch")) .) }}
{{- end }}
{{- range .Values.rbac.namespaces | default (list "") }}
{{- include "lockstep.grant" (list $ . "workloads" $rules) }}
{{- end }}

{{- include "lockstep.grant" (list $ .Release.Namespace "election" (.Files.Get "files/election-rules.yaml" | fromYamlArray)) }}

{{- range .Values.rbac.impersonate }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "serviceaccounts") "verbs" (list "impersonate") "resourceNames" .serviceAccounts }}
{{- include "lockstep.grant" (list $ .namespace "impersonate" (list $rule)) }}
{{- end }}
{{- end }}
