{{- /* A ClusterRole that names a consumer covers that name in every namespace. This holds it to the consumer's own. */}}
{{- $scope := include "credhealer.scope" . | fromJson }}
{{- $workloads := (include "credhealer.wiringReach" (dict "root" . "scope" $scope) | fromJson).everywhere }}
{{- if and $workloads (include "credhealer.makesPolicies" .) }}
{{- $name := printf "credhealer.%s.%s.wiring" .Release.Namespace (include "credhealer.fullname" .) }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "credhealer.serviceAccountName" .) }}
{{- /* For each RESOURCE/NAME that the ClusterRole lets the operator change, the namespaces that are meant. */}}
{{- $homes := dict }}
{{- range $workload := $workloads }}
  {{- $objects := list (printf "%ss/%s" (.kind | default "deployment") .name) }}
  {{- if and .kind (has . $scope.wired) }}
    {{- range include "credhealer.podNames" . | fromJsonArray }}{{ $objects = append $objects (print "pods/" .) }}{{ end }}
  {{- end }}
  {{- range $objects }}
    {{- $_ := set $homes . (append (get $homes . | default list) $workload.namespace) }}
  {{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "credhealer.labels" . | nindent 4 }}
spec:
  # With Fail, a fault in the policy could refuse everybody's writes.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: ["*"], resources: [deployments, statefulsets], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [pods], operations: [DELETE]}
  matchConditions:
    - name: is-the-operator
      expression: {{ printf "request.userInfo.username == '%s'" $user | quote }}
  variables:
    - {name: homes, expression: {{ toJson $homes | quote }}}
    - {name: target, expression: "request.resource.resource + '/' + request.name"}
  validations:
    - expression: "!(variables.target in variables.homes) || request.namespace in variables.homes[variables.target]"
      reason: Forbidden
      message: credhealer may change a consumer only in the namespace that the chart's values give for it.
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
