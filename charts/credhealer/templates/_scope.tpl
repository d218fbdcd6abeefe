{{/*
What this release serves, and what the previous one served. Each helper prints JSON.
`lookup` finds nothing under `helm template`: then every namespace is taken to exist, and there is no previous release.
*/}}

{{/* Takes a namespace's name, and prints something only if the cluster is known not to have it. */}}
{{- define "credhealer.isAbsent" -}}
{{- if and (not (lookup "v1" "Namespace" "" .)) (lookup "v1" "Namespace" "" "kube-system") }}true{{ end }}
{{- end }}

{{/* Takes a consumer as the values give it. Prints {namespace, name}, with a `kind` only for a StatefulSet. */}}
{{- define "credhealer.workload" -}}
{{- $workload := pick . "namespace" "name" }}
{{- if eq (.kind | default "" | lower) "statefulset" }}{{ $_ := set $workload "kind" "statefulset" }}{{ end }}
{{- toJson $workload }}
{{- end }}

{{/* Takes a workload, and prints it as the flags name it, and not as JSON. */}}
{{- define "credhealer.reference" -}}
{{ with .kind }}{{ . }}:{{ end }}{{ .namespace }}/{{ .name }}
{{- end }}

{{/* Takes a workload, and prints what the cluster has of it. */}}
{{- define "credhealer.live" -}}
{{- lookup "apps/v1" (ternary "StatefulSet" "Deployment" (hasKey . "kind")) .namespace .name | toJson }}
{{- end }}

{{/*
{mode, namespaces, consumers, wired, former, skipped}, of workloads. A consumer may also have `container` and `account`.
A Role cannot be made in an absent namespace, and creating it would let Helm delete it later, with Cluster API inside.
So a consumer that needs a Role is skipped while its namespace is absent. A ClusterRole has no such trouble.
*/}}
{{- define "credhealer.scope" -}}
{{- $values := .Values }}
{{- if not (and $values.discovery $values.renewalRequests $values.webhook) }}
  {{- fail "Some of the chart's default values are missing. In place of --reuse-values, use --reset-then-reuse-values." }}
{{- end }}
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

{{- $seen := dict }}
{{- $named := list }}
{{- range $listed }}
  {{- $workload := include "credhealer.workload" . | fromJson }}
  {{- $reference := include "credhealer.reference" $workload }}
  {{- if hasKey $seen $reference }}
    {{- fail (printf "%s is listed twice under `consumers`. Keep one." $reference) }}
  {{- end }}
  {{- $_ := set $seen $reference true }}
  {{- $named = append $named (merge $workload (pick . "container")) }}
{{- end }}
{{- /* Presets overlap, with each other and with what is listed. */}}
{{- range $preset, $workloads := .Files.Get "files/presets.yaml" | fromYaml }}
  {{- range ternary $workloads list (dig "presets" $preset false $values.consumers) }}
    {{- $reference := include "credhealer.reference" . }}
    {{- if not (hasKey $seen $reference) }}{{ $named = append $named . }}{{ end }}
    {{- $_ := set $seen $reference true }}
  {{- end }}
{{- end }}

{{- $consumers := list }}
{{- $skipped := list }}
{{- range $named }}
  {{- $needsRole := or $values.namespaces .account }}
  {{- if and $needsRole (ne .namespace $.Release.Namespace) (include "credhealer.isAbsent" .namespace) }}
    {{- $skipped = append $skipped . }}
  {{- else }}
    {{- $consumers = append $consumers . }}
  {{- end }}
{{- end }}

{{- $wired := list }}
{{- if and (eq $values.mode "heal") $values.consumers.wire }}
  {{- range $consumers }}{{ $wired = append $wired (pick . "kind" "namespace" "name") }}{{ end }}
{{- end }}

{{- $former := list }}
{{- if eq $values.mode "heal" }}
  {{- range concat $values.consumers.former (include "credhealer.stillWired" . | fromJsonArray) }}
    {{- $workload := include "credhealer.workload" . | fromJson }}
    {{- if not (or (has $workload $wired) (has $workload $former) (include "credhealer.isAbsent" .namespace)) }}
      {{- $former = append $former $workload }}
    {{- end }}
  {{- end }}
{{- end }}

{{- dict "mode" $values.mode "namespaces" $values.namespaces "consumers" $consumers "wired" $wired "former" $former "skipped" $skipped "issues" (not (empty (include "credhealer.issues" .))) | toJson }}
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

{{/* The previous release's consumers that still carry this install's wiring. */}}
{{- define "credhealer.stillWired" -}}
{{- $previous := include "credhealer.previousScope" . | fromJson }}
{{- $stamp := printf "%s/%s" .Release.Namespace (include "credhealer.fullname" .) }}
{{- $found := list }}
{{- range concat ($previous.wired | default list) ($previous.former | default list) }}
  {{- $live := include "credhealer.live" . | fromJson }}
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
    {{- $abandoned = dict "mode" $previous.mode "namespaces" $namespaces "consumers" list "wired" list "former" $wired "issues" $previous.issues }}
  {{- end }}
{{- end }}
{{- toJson $abandoned }}
{{- end }}
