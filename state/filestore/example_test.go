package filestore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/runbridge/runbridge/state"
	"github.com/runbridge/runbridge/state/filestore"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "state")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	store, err := filestore.New(dir)
	if err != nil {
		log.Fatal(err)
	}
	_, err = store.Put(ctx, "claims/42", []byte("mine"), state.Absent)
	fmt.Println(err)
	_, err = store.Put(ctx, "claims/42", []byte("no, mine"), state.Absent)
	fmt.Println(err)
	// Output:
	// <nil>
	// state: version conflict
}
