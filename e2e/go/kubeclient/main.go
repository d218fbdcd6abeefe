// Command kubeclient shows what client-go does with a kubeconfig.
// It imports no API types, which keeps the demo's first build short.
package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	err := errors.New("usage: kubeclient poll [flags] | kubeclient parse | kubeclient validate")
	if len(os.Args) > 1 {
		switch os.Args[1] {
		case "poll":
			err = poll(os.Args[2:])
		case "parse":
			err = parse(os.Stdin, os.Stdout)
		case "validate":
			err = validate(os.Stdin, os.Stdout)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}
