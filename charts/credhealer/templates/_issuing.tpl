{{/* Issued tokens, grants and self-renewal, which all make ServiceAccounts in workload clusters. */}}

{{/* Prints something if any of them is on. */}}
{{- define "credhealer.issues" -}}
{{- if and (eq .Values.mode "heal") (or (.Values.issuing).enabled (.Values.grants).enabled (.Values.selfRenewal).enabled) }}true{{ end }}
{{- end }}

{{/* Takes text as for `kubectl -l`, or a LabelSelector, and prints the text. */}}
{{- define "credhealer.selectorText" -}}
{{- if kindIs "map" . }}
  {{- $terms := list }}
  {{- range $key, $value := .matchLabels }}{{ $terms = append $terms (printf "%s=%s" $key $value) }}{{ end }}
  {{- range .matchExpressions }}
    {{- if has .operator (list "In" "NotIn") }}
      {{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) }}
    {{- else if has .operator (list "Exists" "DoesNotExist") }}
      {{- $terms = append $terms (print (ternary "" "!" (eq .operator "Exists")) .key) }}
    {{- else }}
      {{- fail (printf "issuing.clusterSelector has the operator %q. Use In, NotIn, Exists or DoesNotExist." .operator) }}
    {{- end }}
  {{- end }}
  {{- join "," $terms }}
{{- else }}
  {{- . | default "" }}
{{- end }}
{{- end }}

{{/* Prints something if grants are on. */}}
{{- define "credhealer.grants" -}}
{{- if and (.Values.grants).enabled .Values.namespaces }}
  {{- fail "grants.enabled cannot be used with `namespaces`: a CredentialGrant is cluster-scoped, and writes Secrets in any namespace. Unset one of the two." }}
{{- end }}
{{- if and (.Values.grants).enabled (eq .Values.mode "heal") }}true{{ end }}
{{- end }}

{{- define "credhealer.grantRules" -}}
- apiGroups: [credhealer.io]
  resources: [credentialgrants]
  verbs: [get, list, watch]
- apiGroups: [credhealer.io]
  resources: [credentialgrants/status]
  verbs: [update]
{{- end }}

{{/* Values that are reused from 0.3.0 have no `accounts`, `selfRenewal` or `issuing.tokenType`. */}}
{{- define "credhealer.issuingArguments" -}}
{{- if include "credhealer.grants" . }}
- --grants
{{- end }}
{{- if or (include "credhealer.grants" .) (.Values.issuing).enabled (.Values.selfRenewal).enabled }}
- --account-namespace={{ (.Values.accounts).namespace | default "kube-system" }}
{{- end }}
{{- if (.Values.selfRenewal).enabled }}
- --self-renewal
- --self-renewal-token-life={{ .Values.selfRenewal.tokenLife | default "90d" }}
{{- end }}
{{- with .Values.issuing }}
{{- if .enabled }}
- --issue-tokens
- --issued-token-life={{ .tokenLife | default "24h" }}
- --issued-token-type={{ .tokenType | default "TimeBound" }}
{{- with include "credhealer.selectorText" .clusterSelector }}
- {{ print "--issue-selector=" . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
