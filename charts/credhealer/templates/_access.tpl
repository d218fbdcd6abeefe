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

{{/* Takes {root, namespace}. When a renewal is late, these show whether it was suspended on purpose. */}}
{{- define "credhealer.suspensionRules" }}
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources:
    - awsmanagedcontrolplanes
    - k0scontrolplanes
    - k0smotroncontrolplanes
    - kamajicontrolplanes
    - kthreescontrolplanes
    - kubeadmcontrolplanes
    - rke2controlplanes
    - rosacontrolplanes
    - taloscontrolplanes
  verbs: [get]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [azureasomanagedcontrolplanes, azuremanagedcontrolplanes, gcpmanagedcontrolplanes, ocimanagedcontrolplanes]
  verbs: [get]
{{- if and .root.Values.discovery.enabled (not .namespace) }}
- apiGroups: [extensions.gardener.cloud]
  resources: [clusters]
  verbs: [get]
{{- end }}
{{- end }}

{{/* Takes {root, namespace}. Kueue's, Karmada's and most of Crossplane's kinds have no namespace, so no Role can cover them. */}}
{{- define "credhealer.readerRules" -}}
{{- $kinds := ternary (list "kueue.x-k8s.io/multikueueclusters") list (empty .namespace) }}
{{- if .root.Values.discovery.enabled }}
  {{- $kinds = concat $kinds (list "lib.projectsveltos.io/sveltosclusters" "config.projectsveltos.io/clustersummaries" "fleet.cattle.io/clusters") }}
  {{- $kinds = concat $kinds (list "kubernetes.m.crossplane.io/providerconfigs" "helm.m.crossplane.io/providerconfigs") }}
  {{- if not .namespace }}
    {{- $kinds = concat $kinds (list "cluster.karmada.io/clusters" "kubernetes.crossplane.io/providerconfigs" "helm.crossplane.io/providerconfigs") }}
    {{- $kinds = concat $kinds (list "kubernetes.m.crossplane.io/clusterproviderconfigs" "helm.m.crossplane.io/clusterproviderconfigs") }}
  {{- end }}
{{- end }}
{{- range $kinds }}
- apiGroups: [{{ dir . }}]
  resources: [{{ base . }}]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{/*
Prints something if admission policies are to narrow the rights that RBAC cannot.
The version decides, because `helm template` knows no kinds unless it is told of them.
A policy is cluster-scoped, and whoever installs with `namespaces` may have no right to make one.
*/}}
{{- define "credhealer.makesPolicies" -}}
{{- $choice := .Values.renewalRequests.admissionPolicy }}
{{- $served := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if or (eq $choice "always") (and (eq $choice "auto") $served (not .Values.namespaces)) }}true{{ end }}
{{- end }}

{{/*
Takes {root, scope, hook}, and prints where each workload may be patched: {own, everywhere}.
A Role cannot be made in an absent namespace, and goes when its namespace does. So an install that serves every
namespace uses its ClusterRole where a policy narrows that, or where the namespace is not known to exist.
*/}}
{{- define "credhealer.wiringReach" -}}
{{- $reach := dict "own" list "everywhere" list }}
{{- $hasPolicy := and (not .hook) (include "credhealer.makesPolicies" .root) }}
{{- range concat .scope.wired .scope.former }}
  {{- $isOwn := or $.scope.namespaces (and (not $hasPolicy) (eq "Active" (dig "status" "phase" "" (lookup "v1" "Namespace" "" .namespace)))) }}
  {{- $part := ternary "everywhere" "own" (empty $isOwn) }}
  {{- $_ := set $reach $part (append (get $reach $part) .) }}
{{- end }}
{{- toJson $reach }}
{{- end }}

{{/* Takes a StatefulSet. It never replaces a pod that the agent keeps unready. RBAC has no patterns, so this names the first 16. */}}
{{- define "credhealer.podNames" -}}
[{{ range $ordinal := until 16 }}{{ if $ordinal }}, {{ end }}"{{ $.name }}-{{ $ordinal }}"{{ end }}]
{{- end }}

{{/* Takes {scope, workloads}: the rights to change those workloads. */}}
{{- define "credhealer.wiringRules" -}}
{{- include "credhealer.workloadRules" (dict "workloads" .workloads "verbs" "patch") }}
{{- range .workloads }}
{{- if and .kind (has . $.scope.wired) }}
- apiGroups: [""]
  resources: [pods]
  resourceNames: {{ include "credhealer.podNames" . }}
  verbs: [delete]
{{- end }}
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
{{- if $here.wired }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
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

{{/* Whether to look for Cluster API's controllers in all namespaces. That takes a ClusterRole. */}}
{{- define "credhealer.findsProviders" -}}
{{- $wish := .Values.consumers.findProviders | default "auto" }}
{{- if or (eq $wish "always") (and (eq $wish "auto") (not .Values.namespaces)) }}true{{ end }}
{{- end }}

{{/* Takes {root, name, account, accountNamespace, hook, namespace, rules}; an empty namespace gives a ClusterRole. */}}
{{- define "credhealer.role" -}}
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
{{- $reach := include "credhealer.wiringReach" . | fromJson }}
{{- range $reach.own }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
{{- range $namespace := uniq $namespaces }}
  {{- $patched := ternary $reach.everywhere list (empty $namespace) }}
  {{- range $reach.own }}
    {{- if eq .namespace $namespace }}{{ $patched = append $patched . }}{{ end }}
  {{- end }}
  {{- $rules := include "credhealer.wiringRules" (dict "scope" $.scope "workloads" $patched) }}
  {{- if or $.scope.namespaces (not $namespace) }}
    {{- $rules = print (include "credhealer.consumerRules" (dict "scope" $.scope "namespace" .)) $rules }}
  {{- end }}
  {{- if has . $served }}
    {{- if $.renews }}{{ $rules = print (include "credhealer.renewalRules" $) $rules }}{{ end }}
    {{- if not $.hook }}
      {{- $place := dict "root" $.root "namespace" . }}
      {{- $rules = print (include "credhealer.readerRules" $place) (include "credhealer.suspensionRules" $place) $rules }}
    {{- end }}
    {{- $rules = print (include "credhealer.servedRules" $.scope.mode) $rules }}
  {{- end }}
  {{- include "credhealer.role" (merge (dict "namespace" . "rules" $rules) (omit $ "scope")) }}
{{- end }}
{{- end }}
