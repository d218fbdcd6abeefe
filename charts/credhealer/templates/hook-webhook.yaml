{{- /*
Has Helm 4 create the webhook's configuration anew, if another field manager owns a field that the chart sets.
Helm deletes whatever has a hook's name, and then the hook. Its apply then finds no object to conflict with.
A post-renderer may refuse two objects of one name, so the hook is rendered only when it is needed. Flux has such a
post-renderer, and never needs the hook, because it forces conflicts.
*/}}
{{- $webhook := and (not .Values.revert.uninstall) (include "credhealer.webhook" . | fromJson) }}
{{- if and $webhook (semverCompare ">=4.0.0-0" .Capabilities.HelmVersion.Version) }}
{{- $setsSelector := (include "credhealer.webhookScope" . | fromJson).selector }}
{{- $isContested := false }}
{{- $isForced := false }}
{{- range include "credhealer.liveWebhook" . | fromJson | dig "metadata" "managedFields" list }}
  {{- if eq .manager "helm-controller" }}{{ $isForced = true }}{{ end }}
  {{- $entries := dig "fieldsV1" "f:webhooks" dict . }}
  {{- /* Helm's field manager is named after its binary, so it is recognised by a field that nobody else writes. */}}
  {{- if not (contains "f:sideEffects" (toJson $entries)) }}
    {{- $ownsSelector := contains "f:namespaceSelector" (toJson $entries) }}
    {{- $ownsBundle := contains "f:caBundle" (get $entries `k:{"name":"own-ca.link.credhealer.io"}` | toJson) }}
    {{- if or (and $setsSelector $ownsSelector) $ownsBundle }}{{ $isContested = true }}{{ end }}
  {{- end }}
{{- end }}
{{- if and $isContested (not $isForced) }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ quote $webhook.name }}
  labels:
    {{- include "credhealer.labels" . | nindent 4 }}
    credhealer.io/webhook: "true"
  annotations:
    helm.sh/hook: pre-upgrade,pre-rollback
    # After the Job that may refuse the upgrade.
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- end }}
