{{- /* The uninstall's Job deletes the configuration, and a tool that heals drift would put it back. */}}
{{- with $webhook := and (not .Values.revert.uninstall) (include "credhealer.webhook" . | fromJson) }}
{{- $service := print (include "credhealer.fullname" $) "-webhook" }}
{{- $scope := include "credhealer.webhookScope" $ | fromJson }}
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
  {{- with $scope.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  {{- /*
  The operator or a CA injector owns the caBundle of link.credhealer.io, and a server-side apply may not change it.
  So a caBundle from the values goes into an entry of another name.
  */}}
  - name: {{ if .caBundle }}own-ca.{{ end }}link.credhealer.io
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
    {{- with $scope.selector }}
    namespaceSelector: {{- toYaml . | nindent 6 }}
    {{- end }}
    # That label is also on CA keys and bootstrap data.
    matchConditions:
      - name: is-the-clusters-kubeconfig
        expression: request.name == object.metadata.labels['cluster.x-k8s.io/cluster-name'] + '-kubeconfig'
  {{- if .caBundle }}
  # This entry has no rules, so it is never called. A server-side apply cannot remove it once a CA injector has applied
  # a caBundle to it.
  - name: link.credhealer.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: {{ quote $service }}, port: 443}
    failurePolicy: Ignore
    sideEffects: None
  {{- end }}
{{- /*
With the user's certificate, the role is emptied and not dropped. Helm changes roles before this configuration, but deletes
them after it, and in between a replica that makes its own certificate would overwrite the new caBundle.
*/}}
{{- $rules := include "credhealer.webhookRules" (dict "name" .name "verbs" (list "get" "patch")) }}
{{- include "credhealer.role" (dict
  "root" $ "name" (print (include "credhealer.rbacName" $) ":webhook")
  "account" (include "credhealer.serviceAccountName" $) "namespace" ""
  "rules" (ternary $rules "[]" (empty .certSecretName))) }}
{{- end }}
