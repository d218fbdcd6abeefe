{{/* What the operator's pods and those of the revert Jobs have in common. */}}

{{- define "credhealer.podSettings" -}}
{{- $settings := dict
  "securityContext" .Values.podSecurityContext
  "imagePullSecrets" .Values.imagePullSecrets
  "priorityClassName" .Values.priorityClassName
  "nodeSelector" .Values.nodeSelector
  "tolerations" .Values.tolerations -}}
automountServiceAccountToken: true
# A Service called credhealer would otherwise set CREDHEALER_* variables, which are read as flags.
enableServiceLinks: false
{{- range $key, $value := $settings }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "credhealer.containerSettings" -}}
image: {{ include "credhealer.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [credhealer]
terminationMessagePolicy: FallbackToLogsOnError
{{- with .Values.securityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.extraEnv }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "credhealer.discoveryArguments" -}}
{{- if not .Values.discovery.enabled }}
- --no-discover
{{- end }}
{{- with without (list .Values.discovery.kueueNamespace) "" "kueue-system" }}
- --kueue-namespace={{ first . }}
{{- end }}
{{- end }}

{{/* Takes {root, scope}: the flags that `run` and `revert` share. */}}
{{- define "credhealer.scopeArguments" -}}
- --install-name={{ include "credhealer.fullname" .root }}
- --own-namespace={{ .root.Release.Namespace }}
- --mode={{ .scope.mode }}
- --log-level={{ .root.Values.log.level }}
- --log-format={{ .root.Values.log.format }}
{{- range .scope.namespaces }}
- --namespace={{ . }}
{{- end }}
{{- range .root.Values.probing.allow }}
- {{ printf "--probe-allow=%s" . | quote }}
{{- end }}
{{- end }}
