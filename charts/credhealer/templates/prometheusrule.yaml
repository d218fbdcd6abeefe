{{- if .Values.metrics.prometheusRule.enabled }}
{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $job := printf "%s/%s" .Release.Namespace (include "credhealer.fullname" .) }}
{{- $copied := "" }}
{{- range .Values.metrics.clusterLabels }}
  {{- $copied = printf "%slabel_%s, " $copied (regexReplaceAll "[^A-Za-z0-9]" . "_") }}
{{- end }}
{{- range $rules.groups }}
  {{- range $rule := .rules }}
    {{- with $.Values.metrics.prometheusRule.runbookURL }}
      {{- $_ := set $rule.annotations "runbook_url" (replace "docs/runbooks.md" . $rule.annotations.runbook_url) }}
    {{- end }}
    {{- if and $copied (contains "credhealer_credential_" $rule.expr) }}
      {{- $_ := set $rule "expr" (replace " by (" (print " by (" $copied) $rule.expr) }}
    {{- end }}
    {{- /* The job's name is known only when the chart sets up the scrape. */}}
    {{- if and $.Values.metrics.serviceMonitor.enabled (eq $rule.alert "CredhealerOperatorAbsent") }}
      {{- $_ := set $rule "expr" (replace "credhealer_leader" (printf "credhealer_leader{job=%q}" $job) $rule.expr) }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "credhealer.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml (mergeOverwrite (include "credhealer.labels" . | fromYaml) .Values.metrics.prometheusRule.labels) | nindent 4 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
