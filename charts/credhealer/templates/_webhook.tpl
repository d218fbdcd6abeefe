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

{{/* What the cluster has of the webhook's configuration, as JSON. */}}
{{- define "credhealer.liveWebhook" -}}
{{- $name := (include "credhealer.webhook" . | fromJson).name }}
{{- lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" $name | toJson }}
{{- end }}

{{/*
Prints {annotations, selector} of the webhook's configuration. The namespaceSelector is empty if the chart sets none.
A selector has a single owner. So when the chart sets one, it opts out of AKS's rewrite, and excludes what AKS would.
It goes on doing so after `namespaces` is removed, or AKS would take the field, and a rollback would conflict.
A user who sets the annotation has decided otherwise.
*/}}
{{- define "credhealer.webhookScope" -}}
{{- $annotations := deepCopy (.Values.webhook.annotations | default dict) }}
{{- $expressions := list }}
{{- with .Values.namespaces }}
  {{- $expressions = list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .) }}
{{- end }}
{{- $optOut := "admissions.enforcer/disabled" }}
{{- $hasOptedOut := include "credhealer.liveWebhook" . | fromJson | dig "metadata" "annotations" $optOut "" | eq "true" }}
{{- if and (or $expressions $hasOptedOut) (not (hasKey $annotations $optOut)) }}
  {{- $_ := set $annotations $optOut "true" }}
  {{- $expressions = concat $expressions (list
    (dict "key" "control-plane" "operator" "NotIn" "values" (list "true"))
    (dict "key" "kubernetes.azure.com/managedby" "operator" "NotIn" "values" (list "aks"))) }}
{{- end }}
{{- dict "annotations" $annotations "selector" (ternary dict (dict "matchExpressions" $expressions) (empty $expressions)) | toJson }}
{{- end }}

{{/* Takes {name, verbs}. */}}
{{- define "credhealer.webhookRules" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ quote .name }}]
  verbs: {{ toJson .verbs }}
{{- end }}
