{{- /*
Undoes what an upgrade gives up, with rights that last only as long as the Job.
It runs after the upgrade, when the old pods have lost the right to put anything back.
That is too late to refuse, so another Job first checks that the upgrade locks out no reader of a mirror.
*/}}
{{- define "credhealer.narrowingRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ printf "%s-leader" (include "credhealer.fullname" .) | quote }}]
  verbs: [get, delete]
{{ include "credhealer.remainingAccountsRules" . }}
{{- end }}

{{- define "credhealer.upgradeAdvice" -}}
The upgrade gives up what is listed above, so it was stopped, and the operator runs as before.
Move those readers, and upgrade again. To go ahead and leave them to fail, upgrade with --set revert.force=true.
{{- end }}

{{- /*
Takes {root, scope, arguments}. The Deployment already records the new scope, so a second upgrade gives nothing up and
runs no Job. The advice therefore has the Job's own command, less the wiring, which the Job has already removed.
*/}}
{{- define "credhealer.unfinishedUpgradeAdvice" -}}
{{- $command := list "credhealer revert --keep-wiring" }}
{{- range include "credhealer.scopeArguments" . | fromYamlArray }}
  {{- if not (hasPrefix "--log-" .) }}{{ $command = append $command . }}{{ end }}
{{- end -}}
The operator runs with the new values, but Helm shows the upgrade as failed. Another upgrade does not try those accounts
again. Choose one of these, and then repeat the helm upgrade to clear the failure.
To try those accounts again, fix the cause, and then run this on a machine that can reach the workload clusters:
    {{ concat $command .arguments | join " " }}
To finish by hand, delete those accounts yourself, and then run:
    kubectl delete configmap {{ include "credhealer.remainingAccounts" .root }} -n {{ .root.Release.Namespace }}
{{- end }}

{{- /* Takes {root, account, hook}. */}}
{{- define "credhealer.hookAccount" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .account }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "credhealer.labels" .root | nindent 4 }}
  annotations: {{- include "credhealer.beforeJob" .hook | nindent 4 }}
{{- end }}

{{- $scope := include "credhealer.abandonedScope" . | fromJson }}
{{- if and .Values.revert.enabled $scope }}
{{- $stillHealed := list }}
{{- range ternary .Values.namespaces list (eq .Values.mode "heal") }}
  {{- $stillHealed = append $stillHealed (print "--still-healed=" .) }}
{{- end }}

{{- if and (eq $scope.mode "heal") (not .Values.revert.force) }}
{{- $name := print (include "credhealer.fullname" .) "-check" }}
{{- $shared := dict "root" . "hook" "pre-upgrade" "account" $name "scope" (deepCopy $scope) }}
{{- $_ := set $shared.scope "former" list }}
{{- include "credhealer.hookAccount" $shared }}
{{- include "credhealer.revertAccess" (merge (dict "name" (print (include "credhealer.rbacName" .) ":check")) $shared) }}
{{- include "credhealer.revertJob" (merge (dict
  "name" (include "credhealer.hookJob" (dict "root" . "purpose" "check"))
  "arguments" (prepend $stillHealed "--check") "advice" (include "credhealer.upgradeAdvice" .)) $shared) }}
{{- end }}

{{- $name := print (include "credhealer.fullname" .) "-narrow" }}
{{- $role := print (include "credhealer.rbacName" .) ":narrow" }}
{{- $shared := dict "root" . "hook" "post-upgrade" "account" $name "scope" $scope }}
{{- include "credhealer.hookAccount" $shared }}
{{- include "credhealer.access" (merge (dict "name" $role "renews" (and $scope.issues .Values.renewalRequests.enabled)) $shared) }}
{{- include "credhealer.revertAccess" (merge (dict "name" (print $role ":readers")) $shared) }}
{{- include "credhealer.role" (merge (dict
  "name" (print $role ":leases") "namespace" .Release.Namespace
  "rules" (include "credhealer.narrowingRules" .)) $shared) }}
{{- $arguments := concat (list "--keep-webhook" "--force") $stillHealed }}
{{- $unfinished := include "credhealer.unfinishedUpgradeAdvice" (dict "root" . "scope" $scope "arguments" $arguments) }}
{{- include "credhealer.revertJob" (merge (dict
  "name" (include "credhealer.hookJob" (dict "root" . "purpose" "narrow"))
  "arguments" $arguments "unfinishedAdvice" $unfinished) $shared) }}
{{- end }}
