{{- define "credhealer.ownNamespaceRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ printf "%s-leader" (include "credhealer.fullname" .) | quote }}]
  verbs: [update]
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
{{- end }}

{{- /* RBAC cannot limit this to the providers' label. A review tells a real provider from a tenant's lookalike. */}}
{{- define "credhealer.providerRules" -}}
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}

{{- $name := include "credhealer.rbacName" . }}
{{- $account := include "credhealer.serviceAccountName" . }}
{{- $scope := include "credhealer.scope" . | fromJson }}
{{- include "credhealer.access" (dict
  "root" . "name" $name "account" $account "scope" $scope "renews" (include "credhealer.mayRequestRenewal" .)) }}
{{- include "credhealer.role" (dict
  "root" . "name" (print $name ":leases") "account" $account "namespace" .Release.Namespace
  "rules" (include "credhealer.ownNamespaceRules" .)) }}
{{- if include "credhealer.findsProviders" . }}
{{- include "credhealer.role" (dict
  "root" . "name" (print $name ":providers") "account" $account "namespace" ""
  "rules" (include "credhealer.providerRules" .)) }}
{{- end }}
{{- if include "credhealer.grants" . }}
{{- include "credhealer.role" (dict
  "root" . "name" (print $name ":grants") "account" $account "namespace" ""
  "rules" (include "credhealer.grantRules" .)) }}
{{- end }}
{{- if and .Values.rbac.aggregateToView (not .Values.namespaces) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:view
  labels:
    {{- include "credhealer.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [credhealer.io]
    resources: [credentialhealths]
    verbs: [get, list, watch]
  # By which `credhealer status` tells whether the reports are current.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ printf "%s-leader" (include "credhealer.fullname" .) | quote }}]
    verbs: [get]
{{- end }}
