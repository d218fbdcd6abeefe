// Never built: kustomize-controller needs this module's CRDs. `go mod tidy` would drop the requirement.
module credhealer/e2e/controllers/source-controller

go 1.27.3

require github.com/fluxcd/source-controller v1.10.3
