// Command fluxloader gives kubeconfigs to the loader that Flux's controllers use.
// It answers each line of its input, a JSON string of base64, with a verdict.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"os"

	flux "github.com/fluxcd/pkg/runtime/client"
	"k8s.io/client-go/discovery"
)

type verdict struct {
	Accepted  bool   `json:"accepted"`
	Connected bool   `json:"connected"`
	Error     string `json:"error,omitempty"`
}

func main() {
	connect := flag.Bool("connect", false, "also make an authenticated request with each accepted kubeconfig")
	flag.Parse()
	decoder, encoder := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var raw []byte
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatalf("each line must be a JSON string of base64: %v", err)
		}
		if err := encoder.Encode(judge(raw, *connect)); err != nil {
			log.Fatal(err)
		}
	}
}

func judge(raw []byte, connect bool) verdict {
	config, err := flux.KubeConfigFromBytes(raw)
	if err != nil {
		return verdict{Error: err.Error()}
	}
	if !connect {
		return verdict{Accepted: true}
	}
	ctx := context.Background()
	client, err := discovery.NewDiscoveryClientForConfig(flux.KubeConfig(ctx, config, flux.KubeConfigOptions{}))
	if err == nil {
		err = client.RESTClient().Get().AbsPath("/api/v1/namespaces/default").Do(ctx).Error()
	}
	if err != nil {
		return verdict{Accepted: true, Error: err.Error()}
	}
	return verdict{Accepted: true, Connected: true}
}
