// Job is a Cloud Run job that prints one JSON line for each message it was given.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"time"

	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/jobenv/gcspayload"
)

const usage = `usage: job [ARG...]

Prints one JSON line for each message in its PUBSUB_* variables, with id,
publish_time, attributes, data (base64) and args. Try:

    PUBSUB_MESSAGE_ID=1 PUBSUB_DATA=aGVsbG8= job --date today
`

type line struct {
	ID          string            `json:"id"`
	PublishTime time.Time         `json:"publish_time"`
	Attributes  map[string]string `json:"attributes"`
	Data        []byte            `json:"data"`
	Args        []string          `json:"args"`
}

func main() {
	log.SetFlags(0)
	args := os.Args[1:]
	task, err := jobenv.Load(context.Background(), &jobenv.Options{Fetch: gcspayload.NewFetcher(nil)})
	if err != nil {
		// When a message started the job, -h is one of its arguments.
		if errors.Is(err, jobenv.ErrNoMessage) && len(args) == 1 && (args[0] == "-h" || args[0] == "-help" || args[0] == "--help") {
			fmt.Fprint(os.Stderr, usage)
			return
		}
		log.Fatal(err)
	}
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	for _, m := range task.Messages {
		l := line{m.ID, m.PublishTime, map[string]string{}, []byte{}, args} // Empty, not null.
		maps.Copy(l.Attributes, m.Attributes)
		l.Data = append(l.Data, m.Data...)
		if err := out.Encode(l); err != nil {
			log.Fatal(err)
		}
	}
}
