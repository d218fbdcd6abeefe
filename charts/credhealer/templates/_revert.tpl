{{/* The Job that runs `credhealer revert`. */}}

{{/* Takes the hook's name: annotations for what the Job needs first, and only while it runs. */}}
{{- define "credhealer.beforeJob" -}}
helm.sh/hook: {{ . }}
helm.sh/hook-weight: "-1"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{/*
Takes {root, name, account, hook, scope}. Grants what it takes to find the readers of a mirror, and to see a
consumer's pods stop.
*/}}
{{- define "credhealer.revertAccess" -}}
{{- $namespaces := .scope.namespaces | default (list "") }}
{{- $served := $namespaces }}
{{- if .scope.namespaces }}
  {{- range .scope.former }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
{{- end }}
{{- range ternary (uniq $namespaces) list (eq .scope.mode "heal") }}
  {{- $rules := include "credhealer.listRules" (list "/pods") }}
  {{- if has . $served }}
    {{- $rules = print $rules (include "credhealer.listRules" (list
      "/secrets" "credhealer.io/credentialhealths"
      "kustomize.toolkit.fluxcd.io/kustomizations" "helm.toolkit.fluxcd.io/helmreleases")) }}
    {{- $rules = print $rules (include "credhealer.readerRules" (dict "root" $.root "namespace" .)) }}
  {{- end }}
  {{- include "credhealer.role" (merge (dict "namespace" . "rules" $rules) (omit $ "scope")) }}
{{- end }}
{{- end }}

{{/* Takes a list of GROUP/RESOURCE. */}}
{{- define "credhealer.listRules" -}}
{{- range . }}
- apiGroups: [{{ splitList "/" . | first | quote }}]
  resources: [{{ base . }}]
  verbs: [list]
{{- end }}
{{- end }}

{{/* A server-side apply names its object, so RBAC can limit even `create` to this one ConfigMap. */}}
{{- define "credhealer.remainingAccountsRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ include "credhealer.remainingAccounts" . | quote }}]
  verbs: [get, create, patch, delete]
{{- end }}

{{/*
Takes {root, name, account, hook, scope, arguments}. It optionally takes the `advice` to print after a refusal, and the
`unfinishedAdvice` to print when ServiceAccounts remain in workload clusters.
*/}}
{{- define "credhealer.revertJob" -}}
{{- $values := .root.Values }}
{{- $labels := merge (dict "app.kubernetes.io/component" "revert") (include "credhealer.labels" .root | fromYaml) }}
{{- /* A mesh's sidecar never exits, so the Job would never finish. */}}
{{- $noSidecarLabels := dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" }}
{{- $noSidecarAnnotations := dict
  "sidecar.istio.io/inject" "false" "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote .name }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
  {{- with .hook }}
  annotations:
    helm.sh/hook: {{ . }}
    # A Job that failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
  {{- end }}
spec:
  backoffLimit: 2
  # Exit code 3 is a refusal, and 4 means that ServiceAccounts remain in workload clusters. Both need the user to act.
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {containerName: revert, operator: In, values: [3, 4]}}
  activeDeadlineSeconds: {{ int $values.revert.timeoutSeconds }}
  template:
    metadata:
      labels: {{- merge $noSidecarLabels $labels ($values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations: {{- merge $noSidecarAnnotations ($values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ quote .account }}
      {{- include "credhealer.podSettings" .root | nindent 6 }}
      {{- /* Anti-affinity that is meant for the replicas could leave the Job no node. */}}
      {{- with pick ($values.affinity | default dict) "nodeAffinity" }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: revert
          {{- include "credhealer.containerSettings" .root | nindent 10 }}
          args:
            - revert
            {{- include "credhealer.scopeArguments" . | nindent 12 }}
            {{- range concat .scope.wired .scope.former }}
            - --consumer={{ include "credhealer.reference" . }}
            {{- else }}
            - --keep-wiring
            {{- end }}
            {{- include "credhealer.discoveryArguments" .root | trim | nindent 12 }}
            {{- range .arguments }}
            - {{ . }}
            {{- end }}
            {{- with .unfinishedAdvice }}
            - {{ print "--unfinished-advice=" . | quote }}
            {{- end }}
            {{- with .advice }}
            - {{ print "--advice=" . | quote }}
            {{- end }}
{{- end }}
