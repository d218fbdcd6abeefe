{{- /* The uninstall's Job deletes the configuration, and a tool that heals drift would put it back. */}}
{{- with $webhook := and (not .Values.revert.uninstall) (include "credhealer.webhook" . | fromJson) }}
{{- $service := print (include "credhealer.fullname" $) "-webhook" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ quote $service }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "credhealer.labels" $ | nindent 4 }}
spec:
  selector: {{- include "credhealer.selectorLabels" $ | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, appProtocol: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ quote .name }}
  labels:
    {{- include "credhealer.labels" $ | nindent 4 }}
    credhealer.io/webhook: "true"
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: link.credhealer.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: {{ quote $service }}, port: 443}
      {{- with .caBundle }}
      caBundle: {{ quote . }}
      {{- end }}
    failurePolicy: Ignore
    timeoutSeconds: {{ int .timeoutSeconds }}
    sideEffects: None
    # A Secret that is being created has no UID, and so no name for its token file.
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: cluster.x-k8s.io/cluster-name, operator: Exists}
    {{- with $.Values.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    # That label is also on CA keys and bootstrap data.
    matchConditions:
      - name: is-the-clusters-kubeconfig
        expression: request.name == object.metadata.labels['cluster.x-k8s.io/cluster-name'] + '-kubeconfig'
{{- if not .certSecretName }}
{{- include "credhealer.role" (dict
  "root" $ "name" (print (include "credhealer.rbacName" $) ":webhook")
  "account" (include "credhealer.serviceAccountName" $) "namespace" ""
  "rules" (include "credhealer.webhookRules" (dict "name" .name "verbs" (list "get" "patch")))) }}
{{- end }}
{{- end }}
