apiVersion: v1
kind: Service
metadata:
  name: {{ include "credhealer.fullname" . }}-metrics
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "credhealer.labels" . | nindent 4 }}
spec:
  # Headless, since each replica has its own metrics. A blind one is unready, and must be scraped to say so.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "credhealer.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.metrics.port }}, targetPort: metrics, appProtocol: http}
