// Flux 2.9.5 has this version. It is only downloaded, for its CRD, and `go mod tidy` would drop it.
module credhealer/e2e/controllers/helm-controller

go 1.26.0

require github.com/fluxcd/helm-controller v1.6.4
