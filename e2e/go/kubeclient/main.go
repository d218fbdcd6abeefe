// Command kubeclient shows what client-go does with a kubeconfig.
// It imports no API types, which keeps the demo's first build short.
package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	err := errors.New("usage: kubeclient poll [flags] | kubeclient parse | kubeclient validate | kubeclient request")
	if len(os.Args) > 1 {
		switch os.Args[1] {
		case "poll":
			err = poll(os.Args[2:])
		case "parse":
			err = parse(os.Stdin, os.Stdout)
		case "validate":
			err = answerEach(os.Stdin, os.Stdout, buildClient)
		case "request":
			err = answerEach(os.Stdin, os.Stdout, request)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}
