package main

import (
	"encoding/json"
	"errors"
	"io"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// validate answers each line, a JSON string of base64, with why client-go cannot build a client from it.
// It dials nothing and runs no plugin, but it opens the files that a kubeconfig names.
func validate(in io.Reader, out io.Writer) error {
	decoder, encoder := json.NewDecoder(in), json.NewEncoder(out)
	for {
		var raw []byte
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer := map[string]string{}
		if err := buildClient(raw); err != nil {
			answer["refused"] = err.Error()
		}
		if err := encoder.Encode(answer); err != nil {
			return err
		}
	}
}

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
