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

{{- define "credhealer.discovers" -}}
{{- if dig "enabled" true (.Values.discovery | default dict) }}true{{ end }}
{{- end }}

{{/* Takes {root, namespace}. Kueue's and Karmada's kinds have no namespace, so no Role can cover them. */}}
{{- define "credhealer.readerRules" -}}
{{- $kinds := ternary (list "kueue.x-k8s.io/multikueueclusters") list (empty .namespace) }}
{{- if include "credhealer.discovers" .root }}
  {{- $kinds = concat $kinds (list "lib.projectsveltos.io/sveltosclusters" "fleet.cattle.io/clusters") }}
  {{- if not .namespace }}{{ $kinds = append $kinds "cluster.karmada.io/clusters" }}{{ end }}
{{- end }}
{{- range $kinds }}
- apiGroups: [{{ dir . }}]
  resources: [{{ base . }}]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{/* Takes {scope, namespace}; an empty namespace means all. A rule without names would cover every Deployment. */}}
{{- define "credhealer.consumerRules" -}}
{{- $here := dict "consumers" list "wired" list "former" list }}
{{- range $part := list "consumers" "wired" "former" }}
  {{- range get $.scope $part }}
    {{- if has $.namespace (list "" .namespace) }}
      {{- $_ := set $here $part (append (get $here $part) .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $here.consumers }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
{{- end }}
{{- include "credhealer.workloadRules" (dict "workloads" (concat $here.consumers $here.former) "verbs" "get, list, watch") }}
{{- include "credhealer.workloadRules" (dict "workloads" (concat $here.wired $here.former) "verbs" "patch") }}
{{- if $here.wired }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- /* A StatefulSet never replaces a pod that the agent keeps unready. RBAC has no patterns, so this names the first 16. */}}
{{- range $workload := $here.wired }}
{{- if .kind }}
- apiGroups: [""]
  resources: [pods]
  resourceNames: [{{ range $ordinal := until 16 }}{{ if $ordinal }}, {{ end }}"{{ $workload.name }}-{{ $ordinal }}"{{ end }}]
  verbs: [delete]
{{- end }}
{{- end }}
{{- end }}

{{/* Takes {workloads, verbs}. */}}
{{- define "credhealer.workloadRules" -}}
{{- range $kind := list "deployment" "statefulset" }}
{{- $names := list }}
{{- range $.workloads }}
  {{- if eq $kind (.kind | default "deployment") }}{{ $names = append $names .name }}{{ end }}
{{- end }}
{{- with uniq $names }}
- apiGroups: [apps]
  resources: [{{ $kind }}s]
  resourceNames: {{ toJson . }}
  verbs: [{{ $.verbs }}]
{{- end }}
{{- end }}
{{- end }}

{{/* Whether to look for providers that have no agent. That takes a ClusterRole. */}}
{{- define "credhealer.findsProviders" -}}
{{- $wish := .Values.consumers.findProviders | default "auto" }}
{{- if or (eq $wish "always") (and (eq $wish "auto") (not .Values.namespaces)) }}true{{ end }}
{{- end }}

{{/* Takes {root, name, account, accountNamespace, hook, namespace, rules}; an empty namespace gives a ClusterRole. */}}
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
  - {kind: ServiceAccount, namespace: {{ .accountNamespace | default .root.Release.Namespace | quote }}, name: {{ quote .account }}}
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
    {{- if not $.hook }}{{ $rules = print (include "credhealer.readerRules" (dict "root" $.root "namespace" .)) $rules }}{{ end }}
    {{- $rules = print (include "credhealer.servedRules" $.scope.mode) $rules }}
  {{- end }}
  {{- include "credhealer.grant" (merge (dict "namespace" . "rules" $rules) (omit $ "scope")) }}
{{- end }}
{{- end }}
