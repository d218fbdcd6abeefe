package main

import (
	"context"

	flux "github.com/fluxcd/pkg/runtime/client"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// strictReader refuses the kubeconfigs that Flux's loader refuses, as a later Cluster API might.
type strictReader struct{ client.Reader }

func (r strictReader) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	if err := r.Reader.Get(ctx, key, into, options...); err != nil {
		return err
	}
	_, err := flux.KubeConfigFromBytes(into.(*corev1.Secret).Data["value"])
	return err
}
