// A release from before Argo CD ran pre-delete hooks. It is only downloaded, for its CRD, and `go mod tidy` would drop it.
module credhealer/e2e/controllers/argo-cd

go 1.26.0

require github.com/argoproj/argo-cd/v3 v3.2.0
