package envelopetest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/envelope/envelopetest"
)

func ExampleNewRequest() {
	m := &envelope.Message{ID: "17", Data: []byte("hello"), Topic: "projects/p/topics/t"}
	r, err := envelopetest.NewRequest(context.Background(), "/", m, envelopetest.BinaryEvent)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Header.Get("ce-source"))
	// Output: //pubsub.googleapis.com/projects/p/topics/t
}
