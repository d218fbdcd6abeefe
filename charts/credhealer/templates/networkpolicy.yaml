{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "credhealer.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "credhealer.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "credhealer.releaseLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {protocol: TCP, port: {{ int .Values.metrics.port }}}
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with include "credhealer.webhook" . | fromJson }}
    # The API server has no label to select it by.
    - ports:
        - {protocol: TCP, port: {{ int .port }}}
    {{- end }}
  egress:
    {{- if .Values.networkPolicy.egress }}
    {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
    {{- else if or .Values.probing.enabled (include "credhealer.issues" .) (include "credhealer.previousScope" . | fromJson).issues }}
    # A kubeconfig may name any address and port. After a remedy is turned off, its accounts have yet to be deleted.
    - {}
    {{- else }}
    # The API server has no label to select it by, and its address differs in every cluster.
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    {{- end }}
{{- end }}
