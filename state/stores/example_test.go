package stores_test

import (
	"context"
	"fmt"
	"log"

	"github.com/runbridge/runbridge/state/stores"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := stores.Open(ctx, "mem:")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	_, _, err = store.Get(ctx, "claims/42")
	fmt.Println(err)
	// Output: state: key not found
}
