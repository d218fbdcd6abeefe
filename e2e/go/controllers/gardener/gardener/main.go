// Gardener's token requestor on its own, as the benchmark's peer.
//
//	gardener MANAGEMENT_KUBECONFIG WORKLOAD_KUBECONFIG
package main

import (
	"log"
	"os"

	"github.com/gardener/gardener/pkg/controller/tokenrequestor"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// unlimited loads a kubeconfig, and turns off the client's own rate limit.
func unlimited(path string) *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("", path)
	check(err)
	config.QPS = -1
	return config
}

func main() {
	ctrl.SetLogger(zap.New())
	manager, err := ctrl.NewManager(unlimited(os.Args[1]), ctrl.Options{Metrics: server.Options{BindAddress: "0"}})
	check(err)
	workload, err := cluster.New(unlimited(os.Args[2]))
	check(err)
	check(manager.Add(workload))
	check((&tokenrequestor.Reconciler{ConcurrentSyncs: 32}).AddToManager(manager, manager, workload))
	check(manager.Start(ctrl.SetupSignalHandler()))
}
