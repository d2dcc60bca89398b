package gcspayload_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/jobenv"
	"github.com/runbridge/runbridge/jobenv/gcspayload"
)

func Example() {
	ctx := context.Background()
	gcs, err := loopback.NewStorage("payloads") // In a program: storage.NewClient.
	if err != nil {
		log.Fatal(err)
	}
	defer gcs.Close()
	client := gcs.Client

	// The dispatcher.
	store, err := gcspayload.NewStore(client, "gs://payloads/jobs")
	if err != nil {
		log.Fatal(err)
	}
	vars, err := jobenv.Encoder{Payloads: store}.Encode(ctx, &envelope.Message{Data: make([]byte, 1e6)})
	if err != nil {
		log.Fatal(err)
	}

	// The job.
	task, err := jobenv.Load(ctx, &jobenv.Options{Fetch: gcspayload.NewFetcher(client), Environ: jobenv.Environ(vars)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(task.Messages[0].Data))
	// Output: 1000000
}

func TestBucket(t *testing.T) {
	gcs, err := loopback.NewStorage("payloads")
	if err != nil {
		t.Fatal(err)
	}
	defer gcs.Close()
	store, err := gcspayload.NewStore(gcs.Client, "gs://payloads/a b%/")
	if err != nil {
		t.Fatal(err)
	}

	t.Run("a repeated write succeeds, as after a lost reply", func(t *testing.T) {
		for range 2 {
			if url, err := store.Put(t.Context(), "A/0.json", []byte("{}")); err != nil || url != "gs://payloads/a b%/A/0.json" {
				t.Fatalf("got %q, %v", url, err)
			}
		}
	})
	t.Run("a fetcher makes its own client", func(t *testing.T) {
		t.Setenv("STORAGE_EMULATOR_HOST", gcs.Addr)
		data := bytes.Repeat([]byte{1, 2, 255}, 3_300_000)
		vars, err := jobenv.Encoder{Payloads: store}.Encode(t.Context(), &envelope.Message{Data: data})
		if err != nil {
			t.Fatal(err)
		}
		task, err := jobenv.Load(t.Context(), &jobenv.Options{Fetch: gcspayload.NewFetcher(nil), Environ: jobenv.Environ(vars)})
		if err != nil || !bytes.Equal(task.Messages[0].Data, data) {
			t.Fatalf("the data changed, or: %v", err)
		}
	})
	t.Run("errors name the cure", func(t *testing.T) {
		if _, err := gcspayload.NewFetcher(gcs.Client)(t.Context(), "gs://payloads/gone"); err == nil || !strings.Contains(err.Error(), "lifecycle") {
			t.Errorf("a missing payload gave %v", err)
		}
		if _, err := gcspayload.NewStore(gcs.Client, "payloads"); err == nil {
			t.Error("a bucket's bare name was taken for a URL")
		}
		missing, _ := gcspayload.NewStore(gcs.Client, "gs://missing")
		if _, err := missing.Put(t.Context(), "A.json", []byte("{}")); err == nil {
			t.Error("a write to a missing bucket succeeded")
		}
	})
}
