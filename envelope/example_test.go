package envelope_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"strings"

	"github.com/runbridge/runbridge/envelope"
)

func ExampleParseRequest() {
	r := httptest.NewRequest("POST", "/", strings.NewReader(
		`{"message": {"messageId": "17", "data": "eyJ0b3RhbCI6NDJ9", "attributes": {"shop": "north"}}}`))

	m, err := envelope.ParseRequest(r, nil)
	if err != nil {
		log.Fatal(err)
	}
	var order struct{ Total int }
	if err := m.Decode(&order); err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.ID, m.Attributes["shop"], order.Total)
	// Output: 17 north 42
}

func ExampleParseEvent() {
	m, err := envelope.ParseEvent(envelope.Event{
		Type: "google.cloud.storage.object.v1.finalized",
		Data: []byte(`{"bucket": "exports", "name": "people.csv", "generation": "7", "size": "352"}`),
	})
	if err != nil {
		log.Fatal(err)
	}
	e, err := m.ObjectEvent()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(e.Kind, e.Bucket, e.Name, e.Generation, e.Size)
	// Output: OBJECT_FINALIZE exports people.csv 7 352
}

func ExampleNewRequest() {
	m := &envelope.Message{ID: "17", Data: []byte("hello"), Topic: "projects/p/topics/t"}
	r, err := envelope.NewRequest(context.Background(), "/", m, envelope.BinaryEvent)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Header.Get("ce-source"))
	// Output: //pubsub.googleapis.com/projects/p/topics/t
}
