package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// answerEach answers each line, a JSON string of base64, with why that kubeconfig fails the trial.
func answerEach(in io.Reader, out io.Writer, trial func([]byte) error) error {
	decoder, encoder := json.NewDecoder(in), json.NewEncoder(out)
	for {
		var raw []byte
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer := map[string]string{}
		if err := trial(raw); err != nil {
			answer["refused"] = err.Error()
		}
		if err := encoder.Encode(answer); err != nil {
			return err
		}
	}
}

// request asks the server for what every signed-in user may read, and no anonymous one.
func request(raw []byte) error {
	api, err := connect(func() (*rest.Config, error) { return clientcmd.RESTConfigFromKubeConfig(raw) })
	if err != nil {
		return err
	}
	server, _, err := rest.DefaultServerUrlFor(api.config)
	if err != nil {
		return err
	}
	api.config.Host = server.String()
	status, _, err := api.get("/api")
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("status %d", status)
	}
	return err
}

// buildClient dials nothing and runs no plugin, but it opens the files that a kubeconfig names.
func buildClient(raw []byte) error {
	config, err := clientcmd.RESTConfigFromKubeConfig(raw)
	if err != nil {
		return err
	}
	if _, _, err := rest.DefaultServerUrlFor(config); err != nil {
		return err
	}
	_, err = rest.TransportFor(config)
	return err
}
