{{/* The rights that a scope needs, as Roles or as one ClusterRole. docs/security.md gives the reason for each. */}}

{{/* Takes the mode. */}}
{{- define "credhealer.servedRules" -}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch{{ if eq . "heal" }}, patch, create, delete{{ end }}]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [get, list, watch]
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [get, list, watch]
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [get, list, watch]
- apiGroups: [credhealer.io]
  resources: [credentialhealths]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [credhealer.io]
  resources: [credentialhealths/status]
  verbs: [patch, update]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{/* Takes {scope, namespace}; an empty namespace means all. A rule without names would cover every Deployment. */}}
{{- define "credhealer.consumerRules" -}}
{{- $names := dict "consumers" list "wired" list "former" list }}
{{- range $kind := list "consumers" "wired" "former" }}
  {{- range get $.scope $kind }}
    {{- if has $.namespace (list "" .namespace) }}
      {{- $_ := set $names $kind (append (get $names $kind) .name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $names.consumers }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
{{- end }}
{{- with concat $names.consumers $names.former | uniq }}
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: {{ toJson . }}
  verbs: [get, list, watch]
{{- end }}
{{- with concat $names.wired $names.former | uniq }}
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: {{ toJson . }}
  verbs: [patch]
{{- end }}
{{- if $names.wired }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- end }}

{{/* Takes {root, name, account, hook, namespace, rules}; an empty namespace gives a ClusterRole. */}}
{{- define "credhealer.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "credhealer.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with .hook }}{{ $_ := set $metadata "annotations" (include "credhealer.beforeJob" . | fromYaml) }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .root.Release.Namespace }}, name: {{ quote .account }}}
{{- end }}

{{/* Takes {root, name, account, hook, scope, renews}. */}}
{{- define "credhealer.access" -}}
{{- $namespaces := .scope.namespaces | default (list "") }}
{{- $served := $namespaces }}
{{- if .scope.namespaces }}
  {{- range concat .scope.consumers .scope.former }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
{{- end }}
{{- range uniq $namespaces }}
  {{- $rules := include "credhealer.consumerRules" (dict "scope" $.scope "namespace" .) }}
  {{- if has . $served }}
    {{- if $.renews }}{{ $rules = print (include "credhealer.renewalRules" $) $rules }}{{ end }}
    {{- $rules = print (include "credhealer.servedRules" $.scope.mode) $rules }}
  {{- end }}
  {{- include "credhealer.grant" (merge (dict "namespace" . "rules" $rules) (omit $ "scope")) }}
{{- end }}
{{- end }}
