package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// As long as Cluster API gives its own requests.
const requestTimeout = 10 * time.Second

// report is printed after each request. The counts are totals for that source.
type report struct {
	Time         float64 `json:"time"`
	Source       string  `json:"source"`
	Server       string  `json:"server"`
	Linked       bool    `json:"linked"` // the client in use has a token file
	Status       int     `json:"status"` // 0 if there was no answer, or no client
	Error        string  `json:"error,omitempty"`
	Connects     int     `json:"connects"`
	OK           int     `json:"ok"`
	Unauthorized int     `json:"unauthorized"`
	Failed       int     `json:"failed"`
}

type loader func() (*rest.Config, error)

// poll keeps a long-lived client for each source, which reads its kubeconfig only when it is built.
func poll(args []string) error {
	var secrets []string
	sources := map[string]loader{}
	flags := flag.NewFlagSet("poll", flag.ExitOnError)
	flags.Func("file", "poll with this kubeconfig; repeatable", func(path string) error {
		sources[path] = func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", path) }
		return nil
	})
	flags.Func("secret", "poll with the kubeconfig in NAMESPACE/NAME; repeatable", func(name string) error {
		if !strings.Contains(name, "/") {
			return errors.New("expected NAMESPACE/NAME")
		}
		secrets = append(secrets, name)
		return nil
	})
	key := flags.String("key", "value", "the Secrets' key")
	management := flags.String("kubeconfig", "", "how to read the Secrets; default: in-cluster")
	interval := flags.Duration("interval", time.Second, "the pause between requests")
	rebuild := flags.Bool("rebuild", false, "after a 401, read the kubeconfig again, as Cluster API does")
	_ = flags.Parse(args) // it exits on an error

	if len(secrets) > 0 {
		api, err := connect(func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", *management) })
		if err != nil {
			return fmt.Errorf("no way to read Secrets, so set --kubeconfig: %w", err)
		}
		for _, name := range secrets {
			sources[name] = fromSecret(api, name, *key)
		}
	}
	if len(sources) == 0 {
		return errors.New("nothing to poll: give --file or --secret")
	}
	reports := make(chan report)
	for name, load := range sources {
		go pollOne(name, load, *interval, *rebuild, reports)
	}
	encoder := json.NewEncoder(os.Stdout)
	for {
		if err := encoder.Encode(<-reports); err != nil {
			return err
		}
	}
}

func pollOne(source string, load loader, interval time.Duration, rebuild bool, reports chan<- report) {
	var current *client
	for state := (report{Source: source}); ; time.Sleep(interval) {
		var err error
		state.Status, state.Error = 0, ""
		if current == nil {
			if current, err = connect(load); err == nil {
				state.Connects++
				state.Server, state.Linked = current.config.Host, current.config.BearerTokenFile != ""
			}
		}
		if err == nil {
			// Cluster API's health probe, which an anonymous client is refused.
			state.Status, _, err = current.get("/")
		}
		if err != nil {
			state.Error = err.Error()
		}
		switch state.Status {
		case http.StatusOK:
			state.OK++
		case http.StatusUnauthorized:
			state.Unauthorized++
			if rebuild {
				current = nil
			}
		default:
			state.Failed++
		}
		state.Time = float64(time.Now().UnixMilli()) / 1000
		reports <- state
	}
}

func fromSecret(api *client, source, key string) loader {
	namespace, name, _ := strings.Cut(source, "/")
	return func() (*rest.Config, error) {
		status, body, err := api.get("/api/v1/namespaces/" + namespace + "/secrets/" + name)
		if err != nil {
			return nil, err
		}
		var secret struct{ Data map[string][]byte }
		if status != http.StatusOK || json.Unmarshal(body, &secret) != nil {
			return nil, fmt.Errorf("reading the Secret gave status %d", status)
		}
		return clientcmd.RESTConfigFromKubeConfig(secret.Data[key])
	}
}

type client struct {
	config *rest.Config
	http   *http.Client
}

func connect(load loader) (*client, error) {
	config, err := load()
	if err != nil {
		return nil, err
	}
	config.Timeout = requestTimeout
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return &client{config, httpClient}, nil
}

func (c *client) get(path string) (int, []byte, error) {
	response, err := c.http.Get(strings.TrimSuffix(c.config.Host, "/") + path)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, body, err
}
