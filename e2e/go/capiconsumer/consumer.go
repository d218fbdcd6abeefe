package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// consumer is woken by the ClusterCache on each connect and disconnect, as Cluster API's controllers are.
type consumer struct {
	clusters clustercache.ClusterCache
	counts   *tally
}

func (c *consumer) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	cluster := request.NamespacedName
	connection, err := c.clusters.GetRESTConfig(ctx, cluster)
	if err != nil && !errors.Is(err, clustercache.ErrClusterNotConnected) {
		return ctrl.Result{}, err
	}
	if unlisted := c.counts.observe(cluster.String(), connection); !unlisted {
		return ctrl.Result{}, nil
	}
	// The first read through a connection starts its informer, which lists everything.
	var list corev1.ConfigMapList
	reader, err := c.clusters.GetReader(ctx, cluster)
	if err == nil {
		err = reader.List(ctx, &list, client.UnsafeDisableDeepCopy)
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing ConfigMaps failed")
		// Not an error, whose growing back-off would hide relists.
		return ctrl.Result{RequeueAfter: time.Second}, nil
	}
	c.counts.listed(cluster.String(), len(list.Items), list.Size())
	return ctrl.Result{}, nil
}
