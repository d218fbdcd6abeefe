{{- /* The agent runs as its consumer. Cluster API's providers may keep Leases already, and Sveltos may not. */}}
{{- define "credhealer.agentRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update, delete]
{{- end }}

{{- range (include "credhealer.scope" . | fromJson).consumers }}
{{- if and .account (eq $.Values.mode "heal") }}
{{- include "credhealer.role" (dict
  "root" $ "name" (printf "%s:agent:%s" (include "credhealer.rbacName" $) .name) "namespace" .namespace
  "account" .account "accountNamespace" .namespace "rules" (include "credhealer.agentRules" $)) }}
{{- end }}
{{- end }}
