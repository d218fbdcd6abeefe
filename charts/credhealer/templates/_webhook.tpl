{{/* The webhook's values as JSON, or {} if there is none. */}}
{{- define "credhealer.webhook" -}}
{{- $webhook := deepCopy .Values.webhook }}
{{- if and $webhook.enabled $webhook.caBundle (not $webhook.certSecretName) }}
  {{- fail "webhook.caBundle is for a certificate of your own: set webhook.certSecretName too, or leave it out." }}
{{- end }}
{{- if and $webhook.enabled (eq (int $webhook.port) (int .Values.metrics.port)) }}
  {{- fail "webhook.port and metrics.port are the same. Change one." }}
{{- end }}
{{- /* Neither part has a dot, so no two installs share this name. */}}
{{- $_ := set $webhook "name" (printf "credhealer.%s.%s" .Release.Namespace (include "credhealer.fullname" .)) }}
{{- ternary $webhook dict (and (not (empty $webhook.enabled)) (eq .Values.mode "heal")) | toJson }}
{{- end }}

{{/* Takes {name, verbs}. */}}
{{- define "credhealer.webhookRules" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ quote .name }}]
  verbs: {{ toJson .verbs }}
{{- end }}
