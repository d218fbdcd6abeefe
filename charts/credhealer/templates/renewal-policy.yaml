{{- /* RBAC cannot limit a patch to one annotation. This does, for the operator's account and no other. */}}
{{- if include "credhealer.hasRenewalPolicy" . }}
{{- /* Neither part has a dot, so no two installs share this name. */}}
{{- $name := printf "credhealer.%s.%s" .Release.Namespace (include "credhealer.fullname" .) }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "credhealer.serviceAccountName" .) }}
{{- $annotation := "credhealer.io/renewal-requested-at" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "credhealer.labels" . | nindent 4 }}
spec:
  # With Fail, a fault in the policy could refuse the providers' own writes.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      {{- range include "credhealer.renewingKinds" . | fromYamlArray }}
      - {{ merge . (dict "apiVersions" (list "*") "operations" (list "UPDATE")) | toJson }}
      {{- end }}
  matchConditions:
    - name: is-the-operator
      expression: {{ printf "request.userInfo.username == '%s'" $user | quote }}
  # An expression that fails is ignored, so none may read an absent key or cost as much as the request likes.
  variables:
    - {name: before, expression: dyn(oldObject)}
    - {name: after, expression: dyn(object)}
    - name: annotationsBefore
      expression: "has(variables.before.metadata.annotations) ? variables.before.metadata.annotations : {}"
    - name: annotationsAfter
      expression: "has(variables.after.metadata.annotations) ? variables.after.metadata.annotations : {}"
  validations:
    - expression: >-
        variables.after.all(key, key in variables.before) &&
        variables.before.all(key, key == 'metadata' ||
          (key in variables.after && variables.after[key] == variables.before[key]))
      reason: Forbidden
      message: credhealer may change only the annotation {{ $annotation }}, and nothing outside metadata.
    # The API server itself changes managedFields at each write.
    - expression: >-
        [variables.before.metadata, variables.after.metadata].all(side, side.all(key,
          key in ['annotations', 'managedFields'] ||
          (key in variables.before.metadata && key in variables.after.metadata &&
            variables.after.metadata[key] == variables.before.metadata[key])))
      reason: Forbidden
      message: credhealer may change only the annotation {{ $annotation }}, and no other metadata.
    - expression: >-
        size(variables.annotationsAfter) <= size(variables.annotationsBefore) + 1 &&
        variables.annotationsAfter.all(key, key == '{{ $annotation }}' || key in variables.annotationsBefore) &&
        variables.annotationsBefore.all(key, key == '{{ $annotation }}' ||
          (key in variables.annotationsAfter && variables.annotationsAfter[key] == variables.annotationsBefore[key]))
      reason: Forbidden
      message: credhealer may change only the annotation {{ $annotation }}, and no other annotation.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "credhealer.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
