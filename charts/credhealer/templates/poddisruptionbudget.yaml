{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "credhealer.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "credhealer.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  # A blind operator must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "credhealer.selectorLabels" . | nindent 6 }}
{{- end }}
