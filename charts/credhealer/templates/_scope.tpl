{{/*
What this release serves, and what the previous one served. Each helper prints JSON.
`lookup` finds nothing under `helm template`: then every namespace is taken to exist, and there is no previous release.
*/}}

{{/* Takes a namespace's name, and prints something only if the cluster is known not to have it. */}}
{{- define "credhealer.isAbsent" -}}
{{- if and (not (lookup "v1" "Namespace" "" .)) (lookup "v1" "Namespace" "" "kube-system") }}true{{ end }}
{{- end }}

{{/*
{mode, namespaces, consumers, wired, former, skipped}, each Deployment as {namespace, name}.
A Role cannot be made in an absent namespace, and creating it would let Helm delete it later, with Cluster API inside.
So with `namespaces`, a consumer whose namespace is absent is skipped. A ClusterRole has no such trouble.
*/}}
{{- define "credhealer.scope" -}}
{{- $values := .Values }}
{{- range $values.namespaces }}
  {{- if and (ne . $.Release.Namespace) (include "credhealer.isAbsent" .) }}
    {{- fail (printf "The namespace %q does not exist. Create it, or take it out of `namespaces`." .) }}
  {{- end }}
{{- end }}

{{- $listed := $values.consumers.extra }}
{{- with $values.consumers.clusterAPI }}
  {{- range ternary (list .core .kubeadmBootstrap .kubeadmControlPlane) list .enabled }}
    {{- if .enabled }}{{ $listed = append $listed (pick . "namespace" "name") }}{{ end }}
  {{- end }}
{{- end }}

{{- $consumers := list }}
{{- $skipped := list }}
{{- $seen := list }}
{{- range $listed }}
  {{- $deployment := pick . "namespace" "name" }}
  {{- if has $deployment $seen }}
    {{- fail (printf "%s/%s is listed twice under `consumers`. Keep one." .namespace .name) }}
  {{- end }}
  {{- $seen = append $seen $deployment }}
  {{- if and $values.namespaces (ne .namespace $.Release.Namespace) (include "credhealer.isAbsent" .namespace) }}
    {{- $skipped = append $skipped $deployment }}
  {{- else }}
    {{- $consumers = append $consumers . }}
  {{- end }}
{{- end }}

{{- $wired := list }}
{{- if and (eq $values.mode "heal") $values.consumers.wire }}
  {{- range $consumers }}{{ $wired = append $wired (pick . "namespace" "name") }}{{ end }}
{{- end }}

{{- $former := list }}
{{- if eq $values.mode "heal" }}
  {{- range concat $values.consumers.former (include "credhealer.stillWired" . | fromJsonArray) | uniq }}
    {{- if not (or (has . $wired) (include "credhealer.isAbsent" .namespace)) }}
      {{- $former = append $former . }}
    {{- end }}
  {{- end }}
{{- end }}

{{- dict "mode" $values.mode "namespaces" $values.namespaces "consumers" $consumers "wired" $wired "former" $former "skipped" $skipped | toJson }}
{{- end }}

{{/* The previous release's scope, which it left on its Deployment. */}}
{{- define "credhealer.previousScope" -}}
{{- $operator := dict }}
{{- if .Release.IsUpgrade }}
  {{- $operator = lookup "apps/v1" "Deployment" .Release.Namespace (include "credhealer.fullname" .) }}
{{- end }}
{{- $recorded := dig "metadata" "annotations" "credhealer.io/scope" "{}" $operator }}
{{- if not (regexMatch `^\{[-a-z0-9.,:"{}\[\]]*\}$` $recorded) }}
  {{- fail "The annotation credhealer.io/scope on the operator's Deployment has been edited. Remove it, and upgrade again." }}
{{- end }}
{{- $recorded }}
{{- end }}

{{/* The previous release's Deployments that still carry this install's wiring. */}}
{{- define "credhealer.stillWired" -}}
{{- $previous := include "credhealer.previousScope" . | fromJson }}
{{- $stamp := printf "%s/%s" .Release.Namespace (include "credhealer.fullname" .) }}
{{- $found := list }}
{{- range concat ($previous.wired | default list) ($previous.former | default list) }}
  {{- $live := lookup "apps/v1" "Deployment" .namespace .name }}
  {{- if eq $stamp (dig "metadata" "annotations" "credhealer.io/install" "" $live) }}
    {{- $found = append $found . }}
  {{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/*
What this upgrade gives up and the operator may therefore no longer undo by itself, as a scope; {} if nothing.
Going from all namespaces to a few gives up all of them: the operator links the few again.
*/}}
{{- define "credhealer.abandonedScope" -}}
{{- $previous := include "credhealer.previousScope" . | fromJson }}
{{- $abandoned := dict }}
{{- if $previous }}
  {{- $stopsHealing := and (eq $previous.mode "heal") (eq .Values.mode "observe") }}
  {{- $namespaces := list }}
  {{- range $previous.namespaces }}
    {{- $left := and $.Values.namespaces (not (has . $.Values.namespaces)) }}
    {{- if and (or $stopsHealing $left) (not (include "credhealer.isAbsent" .)) }}
      {{- $namespaces = append $namespaces . }}
    {{- end }}
  {{- end }}
  {{- $all := and (not $previous.namespaces) (or $stopsHealing .Values.namespaces) }}
  {{- $wired := ternary (include "credhealer.stillWired" . | fromJsonArray) list $stopsHealing }}
  {{- if and $wired (not (or $all $namespaces)) }}
    {{- /* An empty list would mean every namespace. */}}
    {{- $namespaces = list .Release.Namespace }}
  {{- end }}
  {{- if or $all $namespaces }}
    {{- $abandoned = dict "mode" $previous.mode "namespaces" $namespaces "consumers" list "wired" list "former" $wired }}
  {{- end }}
{{- end }}
{{- toJson $abandoned }}
{{- end }}
