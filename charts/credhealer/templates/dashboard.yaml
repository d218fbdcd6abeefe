{{- if .Values.metrics.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "credhealer.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml (mergeOverwrite (include "credhealer.labels" . | fromYaml) .Values.metrics.dashboard.labels) | nindent 4 }}
data:
  credhealer.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
