package dsstore_test

import (
	"context"
	"crypto/rand"
	"log"
	"maps"
	"net"
	"slices"
	"sync"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/runbridge/runbridge/internal/loopback"
)

// fake is as much of Datastore as the store uses, for machines without the
// emulator. Its transactions are optimistic, where the emulator's take locks.
type fake struct {
	pb.UnimplementedDatastoreServer
	mu       sync.Mutex
	entities map[string]*pb.Entity // by name
	read     map[string]*pb.Entity // what each open transaction saw
}

// startFake returns the address of a new, empty fake.
func startFake() (addr string, stop func()) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterDatastoreServer(server, &fake{entities: map[string]*pb.Entity{}, read: map[string]*pb.Entity{}})
	go func() { _ = server.Serve(l) }()
	return l.Addr().String(), server.Stop
}

func localClient() (client *datastore.Client, stop func()) {
	addr, stopServer := startFake()
	client, err := datastore.NewClient(context.Background(), "project", loopback.GRPC(addr)...)
	if err != nil {
		log.Fatal(err)
	}
	return client, func() {
		_ = client.Close()
		stopServer()
	}
}

func name(key *pb.Key) string {
	return key.GetPartitionId().GetNamespaceId() + " " + key.Path[0].Kind + " " + key.Path[0].GetName()
}

func (f *fake) Lookup(_ context.Context, req *pb.LookupRequest) (*pb.LookupResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	reply, e := &pb.LookupResponse{}, f.entities[name(req.Keys[0])]
	if e == nil {
		reply.Missing = []*pb.EntityResult{{Entity: &pb.Entity{Key: req.Keys[0]}}}
	} else {
		reply.Found = []*pb.EntityResult{{Entity: e}}
	}
	if tx := req.GetReadOptions().GetTransaction(); tx != nil {
		f.read[string(tx)] = e
	}
	return reply, nil
}

func (f *fake) Commit(_ context.Context, req *pb.CommitRequest) (*pb.CommitResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	upsert, key := req.Mutations[0].GetUpsert(), req.Mutations[0].GetDelete()
	if upsert != nil {
		key = upsert.Key
	}
	if tx := string(req.GetTransaction()); tx != "" {
		seen, open := f.read[tx]
		delete(f.read, tx)
		if !open || seen != f.entities[name(key)] {
			return nil, status.Error(codes.Aborted, "the transaction is over, or the entity has changed")
		}
	}
	if f.entities[name(key)] = upsert; upsert == nil {
		delete(f.entities, name(key))
	}
	return &pb.CommitResponse{MutationResults: []*pb.MutationResult{{}}}, nil
}

func (*fake) BeginTransaction(context.Context, *pb.BeginTransactionRequest) (*pb.BeginTransactionResponse, error) {
	return &pb.BeginTransactionResponse{Transaction: []byte(rand.Text())}, nil
}

func (*fake) Rollback(context.Context, *pb.RollbackRequest) (*pb.RollbackResponse, error) {
	return &pb.RollbackResponse{}, nil
}

func (f *fake) RunQuery(_ context.Context, req *pb.RunQueryRequest) (*pb.RunQueryResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	query, names := req.GetQuery(), slices.Sorted(maps.Keys(f.entities))
	for _, filter := range query.Filter.GetCompositeFilter().Filters {
		op := filter.GetPropertyFilter().Op
		i, found := slices.BinarySearch(names, name(filter.GetPropertyFilter().Value.GetKeyValue()))
		switch {
		case op == pb.PropertyFilter_LESS_THAN:
			names = names[:i]
		case op == pb.PropertyFilter_GREATER_THAN && found:
			names = names[i+1:]
		default:
			names = names[i:]
		}
	}
	batch := &pb.QueryResultBatch{EntityResultType: pb.EntityResult_KEY_ONLY, MoreResults: pb.QueryResultBatch_NO_MORE_RESULTS}
	for _, name := range names[:min(len(names), int(query.Limit.Value))] {
		batch.EntityResults = append(batch.EntityResults, &pb.EntityResult{Entity: &pb.Entity{Key: f.entities[name].Key}})
	}
	return &pb.RunQueryResponse{Batch: batch}, nil
}
