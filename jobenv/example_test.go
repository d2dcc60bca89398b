package jobenv_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/jobenv"
)

// The main function of a job.
func Example() {
	// What a dispatcher sets.
	if err := errors.Join(os.Setenv("PUBSUB_MESSAGE_ID", "17"), os.Setenv("PUBSUB_DATA", "eyJ0b3RhbCI6NDJ9")); err != nil {
		log.Fatal(err)
	}

	task, err := jobenv.Load(context.Background(), nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range task.Messages {
		var order struct{ Total int }
		if err := m.Decode(&order); err != nil {
			log.Fatal(err)
		}
		fmt.Println(m.ID, order.Total)
	}
	// Output: 17 42
}

func ExampleEncoder() {
	m := &envelope.Message{ID: "17", Data: []byte("hello"), Attributes: map[string]string{"shop": "north"}}
	vars, err := jobenv.Encoder{}.Encode(context.Background(), m)
	if err != nil {
		log.Fatal(err)
	}
	for _, entry := range jobenv.Environ(vars) {
		fmt.Println(entry)
	}
	// Output:
	// PUBSUB_MESSAGE_ID=17
	// PUBSUB_PUBLISH_TIME=
	// PUBSUB_DATA=aGVsbG8=
	// PUBSUB_ATTR_SHOP=north
	// PUBSUB_MESSAGE=aGVsbG8=
	// PUBSUB_ATTRIBUTES={"shop":"north"}
	// PUBSUB_DELIVERY={"form":"inline","id":"17"}
}

// A message too large for a variable travels through a payload store.
func ExampleNewFolder() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "payloads")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	payloads, err := jobenv.NewFolder(dir)
	if err != nil {
		log.Fatal(err)
	}

	vars, err := jobenv.Encoder{Payloads: payloads}.Encode(ctx, &envelope.Message{Data: make([]byte, 1_000_000)})
	if err != nil {
		log.Fatal(err)
	}
	task, err := jobenv.Load(ctx, &jobenv.Options{Environ: jobenv.Environ(vars)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(task.Messages[0].Data), "bytes")
	// Output: 1000000 bytes
}

func ExampleParseArgs() {
	args, err := jobenv.ParseArgs(`["--date", "2026-03-04"]`)
	fmt.Println(args, err)
	// Output: [--date 2026-03-04] <nil>
}
