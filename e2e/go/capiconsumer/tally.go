package main

import (
	"encoding/json"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

type counts struct {
	Connected     bool   `json:"connected"`
	Linked        bool   `json:"linked"` // the latest connection has a token file
	Server        string `json:"server"`
	Connects      int    `json:"connects"`
	Disconnects   int    `json:"disconnects"`
	Listings      int    `json:"listings"`
	ObjectsListed int    `json:"objectsListed"`
	BytesListed   int    `json:"bytesListed"` // as protobuf, before compression

	connection *rest.Config
	unlisted   bool
}

// tally holds the counts of each cluster, by "namespace/name".
type tally struct {
	mutex              sync.Mutex
	clusters           map[string]*counts
	managementRequests atomic.Int64
}

func newTally() *tally {
	return &tally{clusters: map[string]*counts{}}
}

// observe takes a cluster's connection, or nil, and says whether it has still to be listed.
// Each connection has a config of its own, so a reconnect shows even if the gap was never seen.
func (t *tally) observe(cluster string, connection *rest.Config) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.clusters[cluster] == nil {
		t.clusters[cluster] = &counts{}
	}
	c := t.clusters[cluster]
	if connection == c.connection {
		return c.unlisted
	}
	if c.connection != nil {
		c.Connected = false
		c.Disconnects++
		announce("disconnected", cluster, c)
	}
	c.connection, c.unlisted = connection, connection != nil
	if connection != nil {
		c.Connected, c.Linked, c.Server = true, connection.BearerTokenFile != "", connection.Host
		c.Connects++
		announce("connected", cluster, c)
	}
	return c.unlisted
}

func (t *tally) listed(cluster string, objects, bytes int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	c := t.clusters[cluster]
	c.unlisted = false
	c.Listings++
	c.ObjectsListed += objects
	c.BytesListed += bytes
	announce("listed", cluster, c)
}

func announce(event, cluster string, c *counts) {
	_ = json.NewEncoder(os.Stdout).Encode(struct {
		Time    float64 `json:"time"`
		Event   string  `json:"event"`
		Cluster string  `json:"cluster"`
		*counts
	}{float64(time.Now().UnixMilli()) / 1000, event, cluster, c})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (t *tally) management(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		defer t.managementRequests.Add(1)
		return next.RoundTrip(request)
	})
}

// workloadRequests is one total: the ClusterCache builds its own transports, and client-go counts by host.
func (t *tally) workloadRequests() (int64, error) {
	families, err := metrics.Registry.Gather()
	total := -t.managementRequests.Load()
	for _, family := range families {
		if family.GetName() == "rest_client_requests_total" {
			for _, series := range family.GetMetric() {
				total += int64(series.GetCounter().GetValue())
			}
		}
	}
	return total, err
}

func (t *tally) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	requests, err := t.workloadRequests()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_ = json.NewEncoder(w).Encode(map[string]any{"clusters": t.clusters, "requests": requests})
}
