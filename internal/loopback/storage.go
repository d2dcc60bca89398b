package loopback

import (
	"context"
	"errors"
	"io"

	"cloud.google.com/go/storage"
	"github.com/fsouza/fake-gcs-server/fakestorage"
	"google.golang.org/api/option"

	"github.com/runbridge/runbridge/envelope"
)

// Storage is an in-process Cloud Storage server and a real client of it.
type Storage struct {
	Server *fakestorage.Server
	Client *storage.Client
	// Addr is the value of STORAGE_EMULATOR_HOST for another process.
	Addr string
}

// NewStorage starts a server that has the named buckets, empty.
func NewStorage(buckets ...string) (*Storage, error) {
	// A public host with no port matches the XML API's reads on any port.
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1", PublicHost: "127.0.0.1"})
	if err != nil {
		return nil, err
	}
	for _, name := range buckets {
		server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: name})
	}
	client, err := storage.NewClient(context.Background(),
		option.WithEndpoint(server.URL()+"/storage/v1/"), option.WithoutAuthentication(), option.WithTelemetryDisabled())
	if err != nil {
		server.Stop()
		return nil, err
	}
	return &Storage{Server: server, Client: client, Addr: server.URL()}, nil
}

// Close stops the client and the server.
func (s *Storage) Close() error {
	defer s.Server.Stop()
	return s.Client.Close()
}

// Upload stores an object, and returns the event that announces it.
func (s *Storage) Upload(ctx context.Context, bucket, name string, content io.Reader) (*envelope.ObjectEvent, error) {
	w := s.Client.Bucket(bucket).Object(name).NewWriter(ctx)
	_, err := io.Copy(w, content)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	a := w.Attrs()
	return &envelope.ObjectEvent{Kind: envelope.ObjectFinalized, Bucket: bucket, Name: name, Generation: a.Generation, Size: a.Size, Time: a.Created}, nil
}
