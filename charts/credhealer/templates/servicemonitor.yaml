{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "credhealer.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml (mergeOverwrite (include "credhealer.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "credhealer.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- with .Values.metrics.serviceMonitor.interval }}
      interval: {{ . | quote }}
      {{- end }}
      # The PrometheusRule finds this install by its job.
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ printf "%s/%s" .Release.Namespace (include "credhealer.fullname" .) }}
{{- end }}
