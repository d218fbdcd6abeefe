{{/* Renewal requests. */}}

{{/* Prints something if the operator is to have the right to ask. */}}
{{- define "credhealer.mayRequestRenewal" -}}
{{- if and (eq .Values.mode "heal") .Values.renewalRequests.enabled }}true{{ end }}
{{- end }}

{{/* Prints something if an admission policy is to narrow that right. */}}
{{- define "credhealer.hasRenewalPolicy" -}}
{{- if include "credhealer.makesPolicies" . }}{{ include "credhealer.mayRequestRenewal" . }}{{ end }}
{{- end }}

{{/* The control planes whose providers write a new token whenever they reconcile. */}}
{{- define "credhealer.renewingKinds" -}}
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [awsmanagedcontrolplanes]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [azureasomanagedcontrolplanes, azuremanagedcontrolplanes, gcpmanagedcontrolplanes, ocimanagedcontrolplanes]
{{- end }}

{{- define "credhealer.renewalRules" -}}
{{- range include "credhealer.renewingKinds" . | fromYamlArray }}
- {{ set . "verbs" (list "patch") | toJson }}
{{- end }}
{{- end }}
