package xlsx_test

import (
	"context"
	"log"
	"os"

	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/reader"
	"github.com/runbridge/runbridge/recordpub/xlsx"
)

// The sheet has a title above its header, and shows its prices as currency.
func ExampleRead() {
	opts := &recordpub.Options{Readers: map[string]reader.Func{".xlsx": xlsx.Read}}
	publisher, err := recordpub.New(&recordpub.Config{}, recordpub.WriterSink("stdout", os.Stdout), opts)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := publisher.Run(context.Background(), recordpub.File("testdata/parts.xlsx")); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"code":"007","name":"Écrou","price":0.1,"in stock":true,"since":"2021-03-04"}
	// {"code":"012","name":"Bolt","price":1250.5,"in stock":false,"since":"2022-11-30T10:15:00"}
}
