// Command capiconsumer runs Cluster API's own ClusterCache, keeps an informer on the ConfigMaps of
// each workload cluster, and counts what its connections cost.
//
// It needs to get, list and watch Clusters and Secrets. It serves /readyz, /healthz, /metrics (Cluster
// API's own) and /counts, and prints a line of JSON for each connect, disconnect and listing.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// The default of Cluster API's --clustercache-concurrency.
const concurrency = 100

var leaderElect = flag.Bool("leader-elect", false, "stand by, and connect to nothing, while another replica leads")
var leaderNamespace = flag.String("leader-elect-namespace", "", "where its Lease is; default: its pod's namespace")
var strict = flag.Bool("strict", false, "refuse a kubeconfig that has a tokenFile, as the newest Cluster API does")

func main() {
	namespaces := map[string]cache.Config{}
	flag.Func("namespace", "serve only the Clusters of this namespace; repeatable", func(name string) error {
		namespaces[name] = cache.Config{}
		return nil
	})
	cached := flag.String("cache-namespace", "", "the workload namespace whose ConfigMaps are cached; default: all")
	listen := flag.String("listen", ":8080", "where to serve HTTP")
	klog.InitFlags(nil)
	flag.Parse() // controller-runtime adds --kubeconfig
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), namespaces, *cached, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, namespaces map[string]cache.Config, cached, listen string) error {
	counts := newTally()
	mgr, err := newManager(namespaces, listen, counts)
	if err != nil {
		return fmt.Errorf("reaching the management cluster: %w", err)
	}
	options := clustercache.Options{
		SecretClient: mgr.GetClient(),
		Client:       clustercache.ClientOptions{UserAgent: "capiconsumer"},
	}
	if *strict {
		options.SecretClient = strictReader{options.SecretClient}
	}
	if cached != "" {
		only := cache.ByObject{Namespaces: map[string]cache.Config{cached: {}}}
		options.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: only}
	}
	parallel := controller.Options{MaxConcurrentReconciles: concurrency}
	clusters, err := clustercache.SetupWithManager(ctx, mgr, options, parallel)
	if err != nil {
		return err
	}
	itself := func(_ context.Context, cluster client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(cluster)}}
	}
	err = ctrl.NewControllerManagedBy(mgr).Named("consumer").WithOptions(parallel).
		WatchesRawSource(clusters.GetClusterSource("consumer", itself)).
		Complete(&consumer{clusters, counts})
	if err != nil {
		return err
	}
	if err := serveHealth(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(namespaces map[string]cache.Config, listen string, counts *tally) (ctrl.Manager, error) {
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	config.Wrap(counts.management)
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(corev1.AddToScheme, clusterv1.AddToScheme)
	if err := types.AddToScheme(scheme); err != nil {
		return nil, err
	}
	// Like Cluster API, it sees only Secrets that have the cluster-name label.
	labelled, err := labels.Parse(clusterv1.ClusterNameLabel)
	if err != nil {
		return nil, err
	}
	watched := cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Secret{}: {Label: labelled}}}
	if len(namespaces) > 0 {
		watched.DefaultNamespaces = namespaces
	}
	server := metricsserver.Options{BindAddress: listen, ExtraHandlers: map[string]http.Handler{"/counts": counts}}
	lease, renewal := 60*time.Second, 45*time.Second // a busy machine must not cost it the lead
	return ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme, Cache: watched, Metrics: server,
		LeaderElection: *leaderElect, LeaderElectionID: "controller-leader-election-capi", LeaderElectionReleaseOnCancel: true,
		LeaderElectionNamespace: *leaderNamespace, LeaseDuration: &lease, RenewDeadline: &renewal,
	})
}

// serveHealth makes readiness depend on the management cluster alone, never on a workload cluster.
func serveHealth(ctx context.Context, mgr ctrl.Manager) error {
	var informers []cache.Informer
	for _, kind := range []client.Object{&clusterv1.Cluster{}, &corev1.Secret{}} {
		informer, err := mgr.GetCache().GetInformer(ctx, kind)
		if err != nil {
			return fmt.Errorf("watching %T (is its CRD installed?): %w", kind, err)
		}
		informers = append(informers, informer)
	}
	alive := func(http.ResponseWriter, *http.Request) {}
	ready := func(w http.ResponseWriter, _ *http.Request) {
		if !informers[0].HasSynced() || !informers[1].HasSynced() {
			http.Error(w, "Clusters and Secrets are not listed yet", http.StatusServiceUnavailable)
		}
	}
	if err := mgr.AddMetricsServerExtraHandler("/healthz", http.HandlerFunc(alive)); err != nil {
		return err
	}
	return mgr.AddMetricsServerExtraHandler("/readyz", http.HandlerFunc(ready))
}
