{{/* The Job that runs `credhealer revert`. */}}

{{/* Takes the hook's name: annotations for what the Job needs first, and only while it runs. */}}
{{- define "credhealer.beforeJob" -}}
helm.sh/hook: {{ . }}
helm.sh/hook-weight: "-1"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{/* Takes {root, name, account, hook, scope, arguments}. */}}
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
  {{- end }}
spec:
  backoffLimit: 2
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
            {{- range .arguments }}
            - {{ . }}
            {{- end }}
{{- end }}
