package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// strictReader stands in for the ClusterCache of Cluster API 1.13.8, 1.14.4 and later. Like it, it refuses
// a kubeconfig from which client-go would take a token file, at each connect and with the same error.
type strictReader struct{ client.Reader }

func (r strictReader) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	if err := r.Reader.Get(ctx, key, into, options...); err != nil {
		return err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(into.(*corev1.Secret).Data["value"])
	if err == nil && config.BearerTokenFile != "" {
		return errors.New("BearerTokenFile is not supported in ClusterCache")
	}
	return err
}
