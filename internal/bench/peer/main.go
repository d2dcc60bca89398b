// Peer does the benchmark's work with a bare library, or with one part of
// runbridge alone.
//
//	peer excelize IN OUT   loops over a workbook's rows and writes their keys
//	peer client MESSAGES   publishes each line with the Pub/Sub client
//	peer sink MESSAGES     publishes each line through pubsubsink
//
// The Pub/Sub server is at PUBSUB_EMULATOR_HOST.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"cloud.google.com/go/pubsub/v2"
	"github.com/xuri/excelize/v2"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/pubsubsink"
)

func main() {
	err := errors.New("usage: peer excelize IN OUT, or PUBSUB_EMULATOR_HOST=ADDR peer client|sink MESSAGES")
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "excelize":
		err = loopRows(args[1], args[2])
	case len(args) == 2 && senders[args[0]] != nil && os.Getenv("PUBSUB_EMULATOR_HOST") != "":
		err = publishLines(context.Background(), senders[args[0]], args[1])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func loopRows(from, to string) error {
	book, err := excelize.OpenFile(from)
	if err != nil {
		return err
	}
	defer book.Close()
	rows, err := book.Rows(book.GetSheetName(0))
	if err != nil {
		return err
	}
	var keys []byte
	for header := true; rows.Next(); header = false {
		cells, err := rows.Columns(excelize.Options{RawCellValue: true})
		if err != nil {
			return err
		}
		if !header {
			keys = fmt.Appendf(keys, "{\"id\":%q}\n", cells[0])
		}
	}
	return errors.Join(rows.Error(), rows.Close(), os.WriteFile(to, keys, 0o666))
}

// A sender starts to publish data, and returns what waits for the result.
type sender func(ctx context.Context, data []byte) (wait func() error, err error)

var senders = map[string]func(*pubsub.Client) sender{
	"client": func(client *pubsub.Client) sender {
		publisher := client.Publisher("accounts")
		return func(ctx context.Context, data []byte) (func() error, error) {
			result := publisher.Publish(ctx, &pubsub.Message{Data: data})
			return func() error {
				_, err := result.Get(ctx)
				return err
			}, nil
		}
	},
	"sink": func(client *pubsub.Client) sender {
		sink := pubsubsink.New(client, recordpub.Topic{ID: "accounts"})
		return func(ctx context.Context, data []byte) (func() error, error) {
			return sink.Publish(ctx, &envelope.Message{Data: data})
		}
	},
}

func publishLines(ctx context.Context, newSender func(*pubsub.Client) sender, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	client, err := pubsub.NewClient(ctx, "bench")
	if err != nil {
		return err
	}
	defer client.Close()

	send := newSender(client)
	var waits []func() error
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 1<<20), 1<<24)
	for lines.Scan() {
		wait, err := send(ctx, bytes.Clone(lines.Bytes()))
		if err != nil {
			return err
		}
		waits = append(waits, wait)
	}
	for _, wait := range waits {
		if err := wait(); err != nil {
			return err
		}
	}
	return lines.Err()
}
