package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/recordpub"
)

// job is what each execution runs, in a process of its own.
func job(ctx context.Context) error {
	task, err := jobenv.Load(ctx, nil)
	if err != nil {
		return err
	}
	for _, m := range task.Messages {
		batch, err := recordpub.Decode[json.RawMessage](m)
		if err != nil {
			return err
		}
		for _, record := range batch.Records {
			fmt.Printf("job        pid %d: %s\n", os.Getpid(), record)
		}
	}
	return nil
}
