{{/* The prefix of every name. Short enough for the longest suffix. */}}
{{- define "lockstep.name" -}}
{{- $name := ternary .Release.Name (printf "%s-lockstep" .Release.Name) (contains "lockstep" .Release.Name) -}}
{{- $name | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{/* The templates below take (list $ PART), where PART is gateway, naming, amqp, nodes or issuer. */}}
{{- define "lockstep.partName" -}}
{{ include "lockstep.name" (first .) }}-{{ last . }}
{{- end -}}

{{- define "lockstep.selector" -}}
app.kubernetes.io/name: lockstep
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "lockstep.metadata" -}}
name: {{ include "lockstep.partName" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "lockstep.selector" . | nindent 2 }}
{{- end -}}

{{- define "lockstep.image" -}}
{{- $ := first . -}}
{{- $digest := (get $.Values (last .)).digest -}}
{{ $.Values.image.registry }}/lockstep-{{ last . }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}{{ with $digest }}@{{ . }}{{ end }}
{{- end -}}

{{- define "lockstep.tlsSecret" -}}
{{ (get (first .).Values (last .)).tlsSecret | default (printf "%s-tls" (include "lockstep.partName" .)) }}
{{- end -}}

{{- define "lockstep.host" -}}
{{ include "lockstep.partName" . }}.{{ (first .).Release.Namespace }}.svc
{{- end -}}

{{- define "lockstep.gatewayIdentity" -}}
{{ .Values.tls.gatewayIdentity | default (printf "%s-gateway.%s" (include "lockstep.name" .) .Release.Namespace) }}
{{- end -}}

{{/* Takes (list $ CLIENT), with an entry of tls.clients. */}}
{{- define "lockstep.clientIdentity" -}}
{{- $ := first . -}}
{{ (last .).identity | default (printf "%s-client-%s.%s" (include "lockstep.name" $) (last .).name $.Release.Namespace) }}
{{- end -}}

{{/* The certificates that this release needs: {list: [{secret, name, usage}]}. */}}
{{- define "lockstep.certificates" -}}
list:
- secret: {{ include "lockstep.tlsSecret" (list $ "gateway") | quote }}
  name: {{ include "lockstep.gatewayIdentity" $ | quote }}
  usage: client
{{- range list "naming" "amqp" "nodes" }}
- secret: {{ include "lockstep.tlsSecret" (list $ .) | quote }}
  name: {{ include "lockstep.host" (list $ .) }}
  usage: server
{{- end }}
{{- range .Values.tls.clients }}
{{- if not .identity }}
- secret: {{ include "lockstep.name" $ }}-client-{{ .name }}-tls
  name: {{ include "lockstep.clientIdentity" (list $ .) }}
  usage: client
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes (list $ PART): the part of a pod's spec that says how and where it runs. */}}
{{- define "lockstep.podSettings" -}}
{{- $ := first . -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with $.Values.runAsUser }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ quote . }}
{{- end }}
{{- end }}
{{- with pick (get $.Values (last .)) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "lockstep.containerSettings" -}}
image: {{ include "lockstep.image" . | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}
