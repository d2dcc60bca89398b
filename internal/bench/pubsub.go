package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
)

// A topic is a Pub/Sub server that confirms every message.
type topic struct {
	pubsubpb.UnimplementedPublisherServer
	stall time.Duration // how long it answers nothing, from the first request
	first sync.Once

	mu   sync.Mutex
	keep *os.File // gets each body as a line; nil discards them
}

// Publish implements [pubsubpb.PublisherServer].
func (s *topic) Publish(_ context.Context, req *pubsubpb.PublishRequest) (*pubsubpb.PublishResponse, error) {
	s.first.Do(func() { time.Sleep(s.stall) })
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := make([]string, len(req.Messages))
	for i, m := range req.Messages {
		ids[i] = "1"
		if s.keep == nil {
			continue
		}
		if _, err := fmt.Fprintf(s.keep, "%s\n", m.Data); err != nil {
			return nil, err
		}
	}
	return &pubsubpb.PublishResponse{MessageIds: ids}, nil
}

// toTopic returns the runner of a program that publishes to PUBSUB_EMULATOR_HOST.
// Concurrent requests arrive in any order, so only the set of records is checked.
func (t *trial) toTopic(stall time.Duration, args ...string) *runner {
	run := func(keep *os.File) (sample, error) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return sample{}, err
		}
		server := grpc.NewServer(grpc.MaxRecvMsgSize(16 << 20))
		pubsubpb.RegisterPublisherServer(server, &topic{stall: stall, keep: keep})
		go func() { _ = server.Serve(l) }() // If it fails, so does the program.
		defer server.Stop()
		return t.measure([]string{"PUBSUB_EMULATOR_HOST=" + l.Addr().String()}, args...)
	}
	return &runner{
		time: func() (sample, error) { return run(nil) },
		check: func() error {
			keep, err := os.Create(t.output())
			if err != nil {
				return err
			}
			_, err = run(keep)
			if err := errors.Join(err, keep.Close()); err != nil {
				return err
			}
			return t.checkOutput(false)
		},
	}
}

// publishToTopic runs all of examples/publish, reading and mapping included.
func publishToTopic(stall time.Duration) func(*trial) (*runner, error) {
	return func(t *trial) (*runner, error) {
		in, err := t.file(t.workload, false)
		if err != nil {
			return nil, err
		}
		args, err := t.publishArgs()
		return t.toTopic(stall, append(args, in)...), err
	}
}

// sendReadyMade has ./peer send, in the named way, messages made beforehand.
func sendReadyMade(way string) func(*trial) (*runner, error) {
	return func(t *trial) (*runner, error) {
		in, err := t.file(t.workload, false)
		if err != nil {
			return nil, err
		}
		messages := filepath.Join(t.dir, "messages.jsonl")
		args, err := t.publish(in, messages)
		if err == nil {
			_, err = t.measure(nil, args...)
		}
		return t.toTopic(0, t.program("peer"), way, messages), err
	}
}
