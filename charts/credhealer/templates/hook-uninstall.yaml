{{- /* Stops the operator and undoes its work: with the operator's own rights, and these on top. */}}
{{- define "credhealer.uninstallRules" -}}
{{- $name := include "credhealer.fullname" . -}}
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [{{ quote $name }}]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments/scale]
  resourceNames: [{{ quote $name }}]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ printf "%s-leader" $name | quote }}]
  verbs: [delete]
{{- end }}

{{- if or .Values.revert.enabled .Values.revert.uninstall }}
{{- $operator := include "credhealer.fullname" . }}
{{- /* With revert.uninstall these are ordinary objects, for a tool that runs no pre-delete hook. */}}
{{- $hook := ternary "pre-delete" "" (empty .Values.revert.uninstall) }}
{{- $shared := dict "root" . "hook" $hook "account" (include "credhealer.serviceAccountName" .) }}
{{- include "credhealer.grant" (merge (dict
  "name" (print (include "credhealer.rbacName" .) ":uninstall") "namespace" .Release.Namespace
  "rules" (include "credhealer.uninstallRules" .)) $shared) }}
{{- $arguments := list (print "--stop-operator=" $operator) }}
{{- with include "credhealer.webhook" . | fromJson }}
  {{- include "credhealer.grant" (merge (dict
    "name" (print (include "credhealer.rbacName" $) ":uninstall-webhook") "namespace" ""
    "rules" (include "credhealer.webhookRules" (dict "name" .name "verbs" (list "get" "delete")))) $shared) }}
{{- else }}
  {{- $arguments = append $arguments "--keep-webhook" }}
{{- end }}
{{- include "credhealer.revertJob" (merge (dict
  "name" (print $operator "-uninstall") "scope" (include "credhealer.scope" . | fromJson)
  "arguments" $arguments) $shared) }}
{{- end }}
