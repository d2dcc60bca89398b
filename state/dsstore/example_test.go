package dsstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/runbridge/runbridge/state"
	"github.com/runbridge/runbridge/state/dsstore"
)

func Example() {
	client, stop := localClient() // in a program, from datastore.NewClient
	defer stop()

	store, err := dsstore.New(client, "People")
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
