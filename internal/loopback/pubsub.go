package loopback

import (
	"context"
	"errors"
	"net"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc"
)

// PubSub is an in-process Pub/Sub server and a real client of it.
type PubSub struct {
	Server *pstest.Server
	Client *pubsub.Client
	// Addr is the value of PUBSUB_EMULATOR_HOST for another process.
	Addr string

	front *grpc.Server
}

// NewPubSub starts a server that has the named topics in the project. Unlike
// pstest's own listener, it takes requests up to Pub/Sub's limit. Each request
// passes through the interceptors.
func NewPubSub(project string, topics []string, interceptors ...grpc.UnaryServerInterceptor) (*PubSub, error) {
	ctx := context.Background()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &PubSub{
		Server: pstest.NewServerWithAddress("127.0.0.1:0"),
		Addr:   listener.Addr().String(),
		front:  grpc.NewServer(grpc.MaxRecvMsgSize(pubsub.MaxPublishRequestBytes), grpc.ChainUnaryInterceptor(interceptors...)),
	}
	pubsubpb.RegisterPublisherServer(p.front, &p.Server.GServer)
	pubsubpb.RegisterSubscriberServer(p.front, &p.Server.GServer)
	go func() { _ = p.front.Serve(listener) }() // It ends with Close.

	p.Client, err = pubsub.NewClient(ctx, project, GRPC(p.Addr)...)
	for _, id := range topics {
		if err == nil {
			_, err = p.Server.GServer.CreateTopic(ctx, &pubsubpb.Topic{Name: "projects/" + project + "/topics/" + id})
		}
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Close stops the client and the server.
func (p *PubSub) Close() (err error) {
	if p.Client != nil {
		err = p.Client.Close()
	}
	p.front.Stop()
	return errors.Join(err, p.Server.Close())
}
