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

{{- if .Values.revert.enabled }}
{{- $operator := include "credhealer.fullname" . }}
{{- $shared := dict "root" . "hook" "pre-delete" "account" (include "credhealer.serviceAccountName" .) }}
{{- include "credhealer.grant" (merge (dict
  "name" (print (include "credhealer.rbacName" .) ":uninstall") "namespace" .Release.Namespace
  "rules" (include "credhealer.uninstallRules" .)) $shared) }}
{{- include "credhealer.revertJob" (merge (dict
  "name" (print $operator "-uninstall") "scope" (include "credhealer.scope" . | fromJson)
  "arguments" (list (print "--stop-operator=" $operator))) $shared) }}
{{- end }}
