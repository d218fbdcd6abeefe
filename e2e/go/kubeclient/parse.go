package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api/latest"
	v1 "k8s.io/client-go/tools/clientcmd/api/v1"
)

// reading is a kubeconfig along its current context. A part that the kubeconfig lacks is left out.
type reading struct {
	Refused        string       `json:"refused,omitempty"`
	CurrentContext string       `json:"currentContext"`
	Context        *v1.Context  `json:"context,omitempty"`
	Cluster        *v1.Cluster  `json:"cluster,omitempty"`
	User           *v1.AuthInfo `json:"user,omitempty"`
	Serialized     []byte       `json:"serialized,omitempty"`
}

// parse answers each line, a JSON string of base64, with a reading. It opens and runs nothing.
func parse(in io.Reader, out io.Writer) error {
	decoder, encoder := json.NewDecoder(in), json.NewEncoder(out)
	for {
		var raw []byte
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("each line must be a JSON string of base64: %w", err)
		}
		result, err := read(raw)
		if err != nil {
			result = reading{Refused: err.Error()}
		}
		if err := encoder.Encode(result); err != nil {
			return err
		}
	}
}

func read(raw []byte) (reading, error) {
	config, err := clientcmd.Load(raw)
	if err != nil {
		return reading{}, err
	}
	// The versioned type has the field names of the file.
	var file v1.Config
	if err := latest.Scheme.Convert(config, &file, nil); err != nil {
		return reading{}, err
	}
	result := reading{CurrentContext: file.CurrentContext}
	// A kubeconfig that loads is not refused just because it cannot be written back.
	result.Serialized, _ = clientcmd.Write(*config)
	for _, entry := range file.Contexts {
		if entry.Name == file.CurrentContext {
			result.Context = &entry.Context
		}
	}
	if result.Context == nil {
		return result, nil
	}
	for _, entry := range file.Clusters {
		if entry.Name == result.Context.Cluster {
			result.Cluster = &entry.Cluster
		}
	}
	for _, entry := range file.AuthInfos {
		if entry.Name == result.Context.AuthInfo {
			result.User = &entry.AuthInfo
		}
	}
	return result, nil
}
