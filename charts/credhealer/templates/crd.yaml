{{- /* A template, because Helm never upgrades what is in crds/. A second install leaves the first one's CRD alone. */}}
{{- if .Values.crds.install }}
{{- range $file := compact (list "credentialhealths" (ternary "" "credentialgrants" (empty (include "credhealer.grants" .)))) }}
{{- $crd := printf "files/%s.yaml" $file | $.Files.Get | fromYaml }}
{{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- $ours := and
  (eq (get $owner "meta.helm.sh/release-name") $.Release.Name)
  (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- if or (not $live) $ours $.Values.crds.takeOver }}
{{- $metadata := dict
  "labels" (include "credhealer.labels" $ | fromYaml)
  "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
---
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
