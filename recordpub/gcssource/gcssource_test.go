package gcssource_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"cloud.google.com/go/storage"
	"github.com/andybalholm/brotli"
	"github.com/fsouza/fake-gcs-server/fakestorage"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/api/option"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/loopback"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/recordpub"
	"github.com/runbridge/runbridge/recordpub/gcssource"
)

type rig struct {
	*loopback.Storage
	t         *testing.T
	publisher *recordpub.Publisher
	out, log  bytes.Buffer
}

func newRig(t *testing.T, deletes bool) *rig {
	t.Helper()
	server, err := loopback.NewStorage("b")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	r := &rig{Storage: server, t: t}
	cfg := &recordpub.Config{State: &recordpub.State{Type: "memory", Key: []string{"id"}, Deletes: deletes}}
	if r.publisher, err = recordpub.New(cfg, recordpub.WriterSink("test", &r.out), &recordpub.Options{Logger: r.logger()}); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&r.log, nil)) }

func (r *rig) upload(name, content string) *envelope.ObjectEvent {
	r.t.Helper()
	e, err := r.Upload(r.t.Context(), "b", name, strings.NewReader(content))
	if err != nil {
		r.t.Fatal(err)
	}
	return e
}

// handle delivers e, which must be acknowledged, publish the lines and log the words.
func (r *rig) handle(e *envelope.ObjectEvent, lines, words string) {
	r.t.Helper()
	r.out.Reset()
	r.log.Reset()
	if err := gcssource.Handler(r.Client, r.publisher, r.logger())(r.t.Context(), e.Message()); err != nil {
		r.t.Fatal(err)
	}
	if diff := cmp.Diff(lines, strings.TrimSpace(r.out.String())); diff != "" {
		r.t.Errorf("%s: -want +got:\n%s", e.Name, diff)
	}
	if !strings.Contains(r.log.String(), words) {
		r.t.Errorf("%s: the log lacks %q:\n%s", e.Name, words, &r.log)
	}
}

func TestEvents(t *testing.T) {
	r := newRig(t, false)
	older, newer := r.upload("old.csv", "id,v\na,0\nb,0\n"), r.upload("a b#?/ü.csv", "id,v\na,1\n")
	r.handle(newer, `{"id":"a","v":"1"}`, "file published")
	r.handle(newer, "", "already published")
	r.handle(older, `{"id":"b","v":"0"}`, "late=1")

	deleted := *r.upload("c.csv", "id\nc\n")
	deleted.Kind = envelope.ObjectDeleted
	r.handle(&deleted, "", "only OBJECT_FINALIZE counts")
	r.handle(r.upload("folder/", "x"), "", "folder marker")
	empty := r.upload("_SUCCESS", "")
	r.handle(empty, "", "it is empty")
	empty.Size = -1
	r.handle(empty, "", "it is empty")

	r.handle(r.upload("broken.json", `[{"id":"d"},`), "", "file rejected")
	r.handle(r.upload("some-bad.csv", "id,v\n,1\ne,1\n"), `{"id":"e","v":"1"}`, "no key")

	err := gcssource.Handler(r.Client, r.publisher, nil)(t.Context(), &envelope.Message{Data: []byte("hello")})
	if !permanent.Is(err) {
		t.Errorf("a message that is no event gave %v", err)
	}
}

func TestReplacedGeneration(t *testing.T) {
	for deletes, words := range map[bool]string{false: "file rejected", true: "file skipped"} {
		r := newRig(t, deletes)
		first, second := r.upload("a.csv", "id\n1\n"), r.upload("a.csv", "id\n2\n")
		r.handle(first, "", words)
		r.handle(second, `{"id":"2"}`, "file published")
	}
}

func TestContentEncodings(t *testing.T) {
	compress := func(newWriter func(io.Writer) io.WriteCloser, content string) string {
		var b strings.Builder
		w := newWriter(&b)
		if _, err := io.WriteString(w, content); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		return b.String()
	}
	gz := func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }
	br := func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) }
	const text = "id,v\na,1\n"
	for _, c := range []struct{ name, encoding, content string }{
		{"a.csv", "gzip", compress(gz, text)},
		{"a.csv.gz", "gzip", compress(gz, text)},
		{"a.csv.gz", "gzip", compress(gz, compress(gz, text))},
		{"a.csv.gz", "", compress(gz, text)},
		{"a.csv.gz", "", text},
		{"a.csv", "br", compress(br, text)},
		{"a.csv.br", "br", compress(br, text)},
		{"a.csv", "identity", text},
		{"a.csv", "UTF-8", text}, // A common slip.
	} {
		r := newRig(t, false)
		r.Server.CreateObject(fakestorage.Object{
			ObjectAttrs: fakestorage.ObjectAttrs{BucketName: "b", Name: c.name, ContentEncoding: c.encoding}, Content: []byte(c.content),
		})
		if _, err := r.publisher.Run(t.Context(), gcssource.Object(r.Client, "b", c.name)); err != nil || r.out.String() != `{"id":"a","v":"1"}`+"\n" {
			t.Errorf("%s with encoding %q: got %q, %v", c.name, c.encoding, &r.out, err)
		}
	}
}

// Whether or not the damage leaves a well-formed file, it is worth a retry.
func TestDamageInTransit(t *testing.T) {
	for _, garbled := range []string{"v4lue", "v\xfflue", `"alue`} {
		r := newRig(t, false)
		e := r.upload("a.csv", "id,v\na,value\n")
		target, _ := url.Parse(r.Addr)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ModifyResponse = func(resp *http.Response) error {
			body, err := io.ReadAll(resp.Body)
			resp.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte("value"), []byte(garbled), 1)))
			return err
		}
		front := httptest.NewServer(proxy)
		defer front.Close()
		client, err := storage.NewClient(t.Context(), option.WithEndpoint(front.URL+"/storage/v1/"), option.WithoutAuthentication())
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()

		err = gcssource.Handler(client, r.publisher, r.logger())(t.Context(), e.Message())
		if err == nil || permanent.Is(err) || !strings.Contains(err.Error(), "CRC") || r.out.Len() > 0 {
			t.Errorf("%q: published %q, with the error %v", garbled, &r.out, err)
		}
		r.handle(e, `{"id":"a","v":"value"}`, "file published")
	}
}

func ExampleHandler() {
	ctx := context.Background()
	server, err := loopback.NewStorage("exports") // In production, use storage.NewClient.
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	event, err := server.Upload(ctx, "exports", "parts.csv", strings.NewReader("id,bin\nnut,A\n"))
	if err != nil {
		log.Fatal(err)
	}

	publisher, err := recordpub.New(nil, recordpub.WriterSink("stdout", os.Stdout), nil)
	if err != nil {
		log.Fatal(err)
	}
	handle := gcssource.Handler(server.Client, publisher, nil) // Pass it to dispatch.NewHandler.
	fmt.Println(handle(ctx, event.Message()))
	// Output:
	// {"id":"nut","bin":"A"}
	// <nil>
}
