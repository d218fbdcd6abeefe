{{- /*
Undoes what an upgrade gives up, with rights that last only as long as the Job.
It runs after the upgrade, when the old pods have lost the right to put anything back.
*/}}
{{- define "credhealer.leaderLeaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ printf "%s-leader" (include "credhealer.fullname" .) | quote }}]
  verbs: [get, delete]
{{- end }}

{{- $scope := include "credhealer.abandonedScope" . | fromJson }}
{{- if and .Values.revert.enabled $scope }}
{{- $name := print (include "credhealer.fullname" .) "-narrow" }}
{{- $role := print (include "credhealer.rbacName" .) ":narrow" }}
{{- $shared := dict "root" . "hook" "post-upgrade" "account" $name "scope" $scope }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "credhealer.labels" . | nindent 4 }}
  annotations: {{- include "credhealer.beforeJob" "post-upgrade" | nindent 4 }}
{{- include "credhealer.access" (merge (dict "name" $role) $shared) }}
{{- include "credhealer.grant" (merge (dict
  "name" (print $role ":leases") "namespace" .Release.Namespace
  "rules" (include "credhealer.leaderLeaseRules" .)) $shared) }}
{{- include "credhealer.revertJob" (merge (dict "name" $name "arguments" (list "--keep-webhook")) $shared) }}
{{- end }}
