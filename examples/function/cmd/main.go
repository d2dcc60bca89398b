// Cmd serves the record publisher's function with the Functions Framework,
// locally or in a container. Run it with -h for its settings.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"

	"github.com/runbridge/runbridge/examples/function"
)

const usage = `Serves the function that publishes a bucket's files. Its settings are variables:

  CONFIG                the YAML config (default config.yaml)
  STATE_URL             overrides where the config's state lives
  GOOGLE_CLOUD_PROJECT  the topic's project, if the config has none
  FUNCTION_TARGET       PublishFile (the default) or PublishFileBackground
  PORT                  default 8080
  LOCAL_ONLY            true listens on 127.0.0.1 alone
`

func main() {
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }
	flag.Parse()
	log.SetFlags(0)
	log.Fatal(serve())
}

func serve() (err error) {
	switch target := os.Getenv("FUNCTION_TARGET"); target {
	case "", "PublishFile":
		err = os.Setenv("FUNCTION_TARGET", "PublishFile")
	case "PublishFileBackground":
		err = funcframework.RegisterEventFunctionContext(context.Background(), "/", function.PublishFileBackground)
	default:
		err = fmt.Errorf("FUNCTION_TARGET is %q, and must be PublishFile or PublishFileBackground", target)
	}
	if err != nil {
		return err
	}
	if err := function.Prepare(); err != nil {
		return err
	}
	host := ""
	if os.Getenv("LOCAL_ONLY") == "true" {
		host = "127.0.0.1"
	}
	return funcframework.StartHostPort(host, cmp.Or(os.Getenv("PORT"), "8080"))
}
