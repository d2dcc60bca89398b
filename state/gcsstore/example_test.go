package gcsstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/state"
	"github.com/runbridge/runbridge/state/gcsstore"
)

func Example() {
	local, err := loopback.NewStorage("my-bucket")
	if err != nil {
		log.Fatal(err)
	}
	defer local.Close()
	client := local.Client // in a program, from storage.NewClient

	store, err := gcsstore.New(client, "my-bucket", "runbridge")
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if _, err := store.Put(ctx, "claims/42", []byte("mine"), state.Absent); err != nil {
		log.Fatal(err)
	}
	value, _, err := store.Get(ctx, "claims/42")
	fmt.Println(string(value), err)
	// Output: mine <nil>
}
