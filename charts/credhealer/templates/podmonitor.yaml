{{- $monitor := .Values.agent.metrics.podMonitor }}
{{- if and $monitor.enabled (not .Values.agent.metrics.enabled) }}
  {{- fail "agent.metrics.podMonitor would have nothing to scrape. Set agent.metrics.enabled=true too." }}
{{- end }}
{{- $namespaces := list }}
{{- range (include "credhealer.scope" . | fromJson).consumers }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
{{- if and $monitor.enabled $namespaces }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "credhealer.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- toYaml (mergeOverwrite (include "credhealer.labels" . | fromYaml) ($monitor.labels | default dict)) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: {{ uniq $namespaces | toJson }}
  # The consumers' pods share no label, so the name of the port picks them out.
  selector: {}
  podMetricsEndpoints:
    - port: credhealer
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
