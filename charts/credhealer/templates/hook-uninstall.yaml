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
{{ include "credhealer.remainingAccountsRules" . }}
{{- end }}

{{- /* A failed pre-delete hook leaves the release `uninstalling`, in which Helm refuses to upgrade it. */}}
{{- define "credhealer.uninstallAdvice" -}}
{{- $release := printf "%s -n %s" .Release.Name .Release.Namespace -}}
The operator is still running. Choose one of these.
To uninstall safely, do what is listed above, and then run:
    helm uninstall {{ $release }}
To force the uninstall and leave them to fail, run:
    kubectl annotate --overwrite deployment {{ include "credhealer.fullname" . }} -n {{ .Release.Namespace }} credhealer.io/force-revert=true
    helm uninstall {{ $release }}
To keep the release, which Helm now shows as uninstalling, run:
    helm rollback {{ .Release.Name }} {{ .Release.Revision }} -n {{ .Release.Namespace }}
{{- if include "credhealer.abandonedScope" . | fromJson }}
If revision {{ .Release.Revision }} was an upgrade that failed, roll back to the last one that succeeded instead. See:
    helm history {{ $release }}
{{- end }}
If Helm has printed all this on one line, read it with:
    kubectl logs job/{{ include "credhealer.uninstallJob" . }} -n {{ .Release.Namespace }}
{{- end }}

{{- define "credhealer.uninstallValueAdvice" -}}
The operator is still running. Choose one of these.
To uninstall safely, do what is listed above, run this, and then sync again:
    kubectl delete job {{ include "credhealer.fullname" . }}-uninstall -n {{ .Release.Namespace }}
To force the uninstall and leave them to fail, set revert.force=true and sync.
To keep the release, set revert.uninstall=false and sync.
{{- end }}

{{- define "credhealer.unfinishedUninstallAdvice" -}}
{{- $release := printf "%s -n %s" .Release.Name .Release.Namespace -}}
The operator is stopped, and Helm shows the release as uninstalling. Choose one of these.
To try those accounts again, fix the cause, and then run:
    helm uninstall {{ $release }}
To finish by hand, delete those accounts yourself, and then run:
    helm uninstall {{ $release }} --no-hooks
    kubectl delete configmap/{{ include "credhealer.remainingAccounts" . }} job/{{ include "credhealer.uninstallJob" . }} -n {{ .Release.Namespace }}
If Helm has printed all this on one line, read it with:
    kubectl logs job/{{ include "credhealer.uninstallJob" . }} -n {{ .Release.Namespace }}
{{- end }}

{{- define "credhealer.unfinishedUninstallValueAdvice" -}}
The operator is stopped. Choose one of these.
To try those accounts again, fix the cause, run this, and then sync again:
    kubectl delete job {{ include "credhealer.uninstallJob" . }} -n {{ .Release.Namespace }}
To finish by hand, delete those accounts yourself, delete the release, and then run:
    kubectl delete configmap {{ include "credhealer.remainingAccounts" . }} -n {{ .Release.Namespace }}
{{- end }}

{{- if or .Values.revert.enabled .Values.revert.uninstall }}
{{- $operator := include "credhealer.fullname" . }}
{{- /* With revert.uninstall these are ordinary objects, for a tool that runs no pre-delete hook. */}}
{{- $hook := ternary "pre-delete" "" (empty .Values.revert.uninstall) }}
{{- $shared := dict "root" . "hook" $hook "account" (include "credhealer.serviceAccountName" .) }}
{{- include "credhealer.role" (merge (dict
  "name" (print (include "credhealer.rbacName" .) ":uninstall") "namespace" .Release.Namespace
  "rules" (include "credhealer.uninstallRules" .)) $shared) }}
{{- $scope := include "credhealer.scope" . | fromJson }}
{{- include "credhealer.revertAccess" (merge (dict
  "name" (print (include "credhealer.rbacName" .) ":uninstall-readers") "scope" $scope) $shared) }}
{{- $arguments := list (print "--stop-operator=" $operator) }}
{{- if .Values.revert.force }}{{ $arguments = append $arguments "--force" }}{{ end }}
{{- with include "credhealer.webhook" . | fromJson }}
  {{- include "credhealer.role" (merge (dict
    "name" (print (include "credhealer.rbacName" $) ":uninstall-webhook") "namespace" ""
    "rules" (include "credhealer.webhookRules" (dict "name" .name "verbs" (list "get" "delete")))) $shared) }}
{{- else }}
  {{- $arguments = append $arguments "--keep-webhook" }}
{{- end }}
{{- $advice := include (ternary "credhealer.uninstallValueAdvice" "credhealer.uninstallAdvice" (empty $hook)) . }}
{{- $unfinished := include (ternary "credhealer.unfinishedUninstallValueAdvice" "credhealer.unfinishedUninstallAdvice" (empty $hook)) . }}
{{- include "credhealer.revertJob" (merge (dict
  "name" (include "credhealer.uninstallJob" .) "scope" $scope "arguments" $arguments
  "advice" $advice "unfinishedAdvice" $unfinished) $shared) }}
{{- end }}
