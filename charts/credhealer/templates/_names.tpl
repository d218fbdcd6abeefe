{{/* Names, labels and images. */}}

{{- define "credhealer.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* Cut to 52 characters, which leaves room for every suffix within Kubernetes' 63. */}}
{{- define "credhealer.fullname" -}}
{{- $name := include "credhealer.name" . }}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $derived | replace "." "-" | trunc 52 | trimAll "-" }}
{{- end }}

{{/*
Takes {root, purpose}, and prints the name of a hook's Job.
Helm prints a failed hook's log only if 3.18 or later rendered the release. Before that, the Job's name is the only text
of ours in Helm's error, so the name says where to look. Before 3.14 Helm omits the name too, which leaves NOTES.txt.
*/}}
{{- define "credhealer.hookJob" -}}
{{- $name := include "credhealer.fullname" .root }}
{{- if semverCompare ">=3.18.0-0" .root.Capabilities.HelmVersion.Version }}
  {{- printf "%s-%s" $name .purpose }}
{{- else }}
  {{- /* The longest suffix leaves 36 characters. The hash keeps two installs from replacing each other's Job. */}}
  {{- if gt (len $name) 36 }}{{ $name = printf "%s-%s" (trunc 27 $name) (sha256sum $name | trunc 8) }}{{ end }}
  {{- printf "%s-%s-see-kubectl-logs" $name .purpose }}
{{- end }}
{{- end }}

{{/* A Job cannot be edited, so the one that is forced after a refusal needs a name of its own. A hook is replaced. */}}
{{- define "credhealer.uninstallJob" -}}
{{- if .Values.revert.uninstall }}
  {{- include "credhealer.fullname" . }}-{{ if .Values.revert.force }}forced{{ else }}uninstall{{ end }}
{{- else }}
  {{- include "credhealer.hookJob" (dict "root" . "purpose" "uninstall") }}
{{- end }}
{{- end }}

{{/* The ConfigMap in which a revert lists the ServiceAccounts that it could not delete. Helm does not own it. */}}
{{- define "credhealer.remainingAccounts" -}}
{{ include "credhealer.fullname" . }}-remaining-accounts
{{- end }}

{{/* Roles land outside the release's namespace, where another install may have the same name. */}}
{{- define "credhealer.rbacName" -}}
credhealer:{{ .Release.Namespace }}:{{ include "credhealer.fullname" . }}
{{- end }}

{{- define "credhealer.serviceAccountName" -}}
{{- if and (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) }}
{{- fail "serviceAccount.create is false, so set serviceAccount.name. The namespace's default ServiceAccount must not be given access to Secrets." }}
{{- end }}
{{- .Values.serviceAccount.name | default (include "credhealer.fullname" .) }}
{{- end }}

{{/* Selects every pod of the release, those of its Jobs too. */}}
{{- define "credhealer.releaseLabels" -}}
app.kubernetes.io/name: {{ include "credhealer.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "credhealer.selectorLabels" -}}
{{ include "credhealer.releaseLabels" . }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "credhealer.labels" -}}
{{- $own := dict
  "app.kubernetes.io/version" .Chart.AppVersion
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.") }}
{{- merge (include "credhealer.selectorLabels" . | fromYaml) $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* Takes {repository, tag, digest}. The tag stays beside a digest, for people to read. */}}
{{- define "credhealer.imageReference" -}}
{{ .repository }}{{ with .tag }}:{{ . }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "credhealer.image" -}}
{{- $image := deepCopy .Values.image }}
{{- /* A released chart has a digest that the user did not set, and a digest wins over any tag. */}}
{{- $isPinned := and $image.digest (eq $image.digest (index .Chart.Annotations "credhealer.io/image-digest")) }}
{{- if and $isPinned $image.tag (ne $image.tag .Chart.AppVersion) }}
  {{- fail (printf "This chart is pinned to the image of %s, so the tag %s would have no effect. Remove image.tag, or set image.digest to \"\"." .Chart.AppVersion $image.tag) }}
{{- end }}
{{- if not (or $image.tag $image.digest) }}{{ $_ := set $image "tag" .Chart.AppVersion }}{{ end }}
{{- include "credhealer.imageReference" $image }}
{{- end }}

{{/* An agent with a tag or digest of its own inherits neither: the operator's digest would win over its tag. */}}
{{- define "credhealer.agentImage" -}}
{{- $own := .Values.agent.image }}
{{- $repository := $own.repository | default .Values.image.repository }}
{{- $version := ternary $own .Values.image (not (empty (or $own.tag $own.digest))) }}
{{- $image := dict "repository" $repository "tag" $version.tag "digest" $version.digest }}
{{- include "credhealer.image" (dict "Chart" .Chart "Values" (dict "image" $image)) }}
{{- end }}
