package envelope_test

import (
	"fmt"
	"log"
	"net/http/httptest"
	"strings"

	"github.com/runbridge/runbridge/envelope"
)

func ExampleParse() {
	r := httptest.NewRequest("POST", "/", strings.NewReader(
		`{"message": {"messageId": "17", "data": "eyJ0b3RhbCI6NDJ9", "attributes": {"shop": "north"}}}`))

	m, err := envelope.Parse(r.Header, r.Body, nil)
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
