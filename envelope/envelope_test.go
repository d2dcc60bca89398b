package envelope_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/envelope/envelopetest"
)

var noon = time.Date(2026, 3, 4, 12, 0, 0, 123e6, time.UTC)

func sample() *envelope.Message {
	return &envelope.Message{
		ID: "17", PublishTime: noon, Data: []byte("\x00\xff\xfe?>"), Attributes: map[string]string{"a": "é \"b\""},
		OrderingKey: "k", DeliveryAttempt: 3, Subscription: "projects/p/subscriptions/s", Topic: "projects/p/topics/t",
	}
}

func post(body string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func parse(r *http.Request) (*envelope.Message, error) { return envelope.Parse(r.Header, r.Body, nil) }

func mustParse(t *testing.T, r *http.Request, opts *envelope.Options) *envelope.Message {
	t.Helper()
	m, err := envelope.Parse(r.Header, r.Body, opts)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestEachFormCarriesWhatItCan(t *testing.T) {
	for form, lose := range map[envelopetest.Form]func(m *envelope.Message){
		envelopetest.Push:            func(m *envelope.Message) { m.Topic = "" },
		envelopetest.Unwrapped:       func(m *envelope.Message) { m.Topic = "" },
		envelopetest.Bare:            func(m *envelope.Message) { *m = envelope.Message{Data: m.Data} },
		envelopetest.BinaryEvent:     func(*envelope.Message) {},
		envelopetest.StructuredEvent: func(*envelope.Message) {},
		envelopetest.LegacyEvent:     func(m *envelope.Message) { m.OrderingKey, m.DeliveryAttempt, m.Subscription = "", 0, "" },
	} {
		r, err := envelopetest.NewRequest(t.Context(), "/", sample(), form)
		if err != nil {
			t.Fatal(err)
		}
		want := sample()
		lose(want)
		if diff := cmp.Diff(want, mustParse(t, r, &envelope.Options{Unwrapped: form == envelopetest.Bare})); diff != "" {
			t.Errorf("form %d (-want +got):\n%s", form, diff)
		}
	}
}

func TestObjectEventInEachForm(t *testing.T) {
	for _, form := range []envelopetest.Form{envelopetest.Push, envelopetest.Unwrapped, envelopetest.BinaryEvent, envelopetest.StructuredEvent, envelopetest.LegacyEvent} {
		for _, kind := range []envelope.ObjectKind{envelope.ObjectFinalized, envelope.ObjectDeleted, envelope.ObjectArchived, envelope.ObjectMetadataUpdated} {
			want := &envelope.ObjectEvent{Kind: kind, Bucket: "b", Name: "in/a b.csv", Generation: 1<<53 + 1, Size: 9, Time: noon, Created: noon.Add(-time.Hour)}
			r, err := envelopetest.NewObjectRequest(t.Context(), "/", want, form)
			if err != nil {
				t.Fatal(err)
			}
			got, err := mustParse(t, r, nil).ObjectEvent()
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("form %d: %v (-want +got):\n%s", form, err, diff)
			}
		}
	}
}

func TestNotificationWithoutPayload(t *testing.T) {
	m := &envelope.Message{PublishTime: noon, Attributes: map[string]string{
		"eventType": "OBJECT_FINALIZE", "payloadFormat": "NONE", "bucketId": "b", "objectId": "o", "objectGeneration": "7"}}
	got, err := m.ObjectEvent()
	want := &envelope.ObjectEvent{Kind: envelope.ObjectFinalized, Bucket: "b", Name: "o", Generation: 7, Size: -1, Time: noon}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	if _, err := sample().ObjectEvent(); !errors.Is(err, envelope.ErrNotObjectEvent) {
		t.Errorf("an ordinary message gave %v", err)
	}
}

func TestSpellings(t *testing.T) {
	for body, want := range map[string]envelope.Message{
		`{"message":{"attributes":{"a":"1"}}}`:                                                                                       {Attributes: map[string]string{"a": "1"}},
		`{"message":{"data":null,"attributes":null,"publishTime":null}}`:                                                             {},
		`{"message":{"data":"\/\/8\u003d","message_id":"1"}}`:                                                                        {ID: "1", Data: []byte{255, 255}},
		`{"m\u0065ssage":{"ordering_key":"k"},"deliveryAttempt":"2"} `:                                                               {OrderingKey: "k", DeliveryAttempt: 2},
		`{"type":5,"context":[],"message":{"new":{"data":1},"data":"QQ=="}}`:                                                         {Data: []byte("A")},
		`{"message":{"publishTime":"2026-03-04T13:00:00.123+01:00"}}`:                                                                {PublishTime: noon},
		`{"specversion":"1.0","type":"google.cloud.pubsub.topic.v1.messagePublished","id":"9","data_base64":"eyJtZXNzYWdlIjp7fX0="}`: {ID: "9"},
	} {
		if diff := cmp.Diff(&want, mustParse(t, post(body), nil)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", body, diff)
		}
	}
}

func TestUnwrappedHeaders(t *testing.T) {
	r := post(`{"message":{}}`, "x-goog-pubsub-message-id", "1", "x-goog-ordering-key", "k", "Job_Name", "j", "ce-type", "mine",
		"Authorization", "Bearer secret", "X-Serverless-Authorization", "Bearer secret", "X-Forwarded-For", "192.0.2.1",
		"User-Agent", "APIs-Google", "Content-Type", "application/x-www-form-urlencoded")
	want := &envelope.Message{ID: "1", OrderingKey: "k", Data: []byte(`{"message":{}}`), Attributes: map[string]string{"job_name": "j", "ce-type": "mine"}}
	if diff := cmp.Diff(want, mustParse(t, r, nil)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestMalformed(t *testing.T) {
	const finalized = "google.cloud.storage.object.v1.finalized"
	for _, tc := range []struct {
		body, want string
		headers    []string
	}{
		{body: ``, want: "ends early"},
		{body: `{"message":{"data":"secret`, want: "ends early"},
		{body: `secret`, want: "invalid JSON at byte 0"},
		{body: `["secret"]`, want: "not an object"},
		{body: `null`, want: "not an object"},
		{body: `{"secret":1}`, want: "write metadata"},
		{body: `{"message":null}`, want: `no "message"`},
		{body: `{"message":"secret"}`, want: "/message: not an object"},
		{body: `{"message":{}}{}`, want: "text follows"},
		{body: `{"message":{"data":"secret!"}}`, want: "/message/data: not standard base64"},
		{body: `{"message":{"attributes":{"n":1}}}`, want: "/message/attributes/n: not a string"},
		{body: "{\"message\":{\"attributes\":{\"n\":\"secret\xff\"}}}", want: "invalid JSON"},
		{body: `{"message":{"publishTime":"secret"}}`, want: "/message/publishTime: not an RFC 3339 time"},
		{body: `{"message":{},"deliveryAttempt":1.5}`, want: "/deliveryAttempt: not a whole number"},
		{body: `{"message":{},"x":` + strings.Repeat("[", 1e5), want: "invalid JSON"},
		{body: `{"specversion":"1.0","type":"other"}`, want: `type "other"`},
		{body: `{"bucket":"b"}`, want: `needs "bucket" and "name"`, headers: []string{"ce-type", finalized}},
		{body: "\x0a\x01", want: "application/json", headers: []string{"ce-type", finalized, "content-type", "application/protobuf"}},
		{body: "x", want: "publish-time", headers: []string{"x-goog-pubsub-message-id", "1", "x-goog-pubsub-publish-time", "secret"}},
	} {
		_, err := parse(post(tc.body, tc.headers...))
		bad, ok := errors.AsType[*envelope.Error](err)
		if !ok || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "secret") || string(bad.Body) != tc.body {
			t.Errorf("%.60q gave %v; want an *Error with the body, saying %q and no value", tc.body, err, tc.want)
		}
	}
}

func TestDecodeErrorsQuoteNoValue(t *testing.T) {
	var v struct {
		Count  int
		When   time.Time
		Quoted int `json:",string"`
		ByID   map[int]bool
		Host   netip.Addr
	}
	for data, want := range map[string]string{
		`777`:                   "number",
		`{"Count": 777.5}`:      "Count",
		`{"Count": "777"}`:      "Count",
		`{"When": "777"}`:       "time.ParseError",
		`{"Quoted": "x777"}`:    "",
		`{"ByID": {"x777": 1}}`: "ByID",
		`{"Host": "777"}`:       "netip",
		`{777}`:                 "byte 2",
	} {
		err := (&envelope.Message{ID: "1", Data: []byte(data)}).Decode(&v)
		if _, ok := errors.AsType[*envelope.Error](err); !ok || strings.Contains(err.Error(), "7") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", data, err)
		}
	}
	if _, ok := errors.AsType[*time.ParseError]((&envelope.Message{Data: []byte(`{"When": "777"}`)}).Decode(&v)); !ok {
		t.Error("the decoder's own error is not in the chain")
	}
}

func TestBrokenConnectionIsNotMalformed(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/", iotest.ErrReader(io.ErrUnexpectedEOF))
	_, err := envelope.Parse(r.Header, r.Body, nil)
	if _, permanent := errors.AsType[*envelope.Error](err); err == nil || permanent {
		t.Errorf("got %#v, want a transient error", err)
	}
}

// zeros counts what is read from it.
type zeros struct{ read int64 }

func (z *zeros) Read(p []byte) (int, error) {
	clear(p)
	z.read += int64(len(p))
	return len(p), nil
}

func TestBodyLimit(t *testing.T) {
	for _, tc := range []struct {
		size, declared, mostRead int64
		want                     error
	}{
		{100e6, 100e6, 0, envelope.ErrTooLarge},
		{100e6, -1, envelope.MaxBodySize + 1, envelope.ErrTooLarge},
		{envelope.MaxBodySize, -1, envelope.MaxBodySize, nil},
	} {
		body := new(zeros)
		r := httptest.NewRequest(http.MethodPost, "/", io.LimitReader(body, tc.size))
		if tc.declared >= 0 {
			r.Header.Set("Content-Length", fmt.Sprint(tc.declared))
		}
		if _, err := envelope.Parse(r.Header, r.Body, &envelope.Options{Unwrapped: true}); !errors.Is(err, tc.want) || body.read > tc.mostRead {
			t.Errorf("%+v: got %v after reading %d bytes", tc, err, body.read)
		}
	}
}

func TestMessageOutlivesTheNextParse(t *testing.T) {
	first := mustParse(t, post("first", "x-goog-pubsub-message-id", "1"), nil)
	mustParse(t, post("other", "x-goog-pubsub-message-id", "2"), nil)
	if string(first.Data) != "first" {
		t.Errorf("the data became %q", first.Data)
	}
}

// plainPush is what a handler without this package would decode into.
type plainPush struct {
	Message struct {
		Data        []byte            `json:"data"`
		Attributes  map[string]string `json:"attributes"`
		ID          string            `json:"messageId"`
		PublishTime time.Time         `json:"publishTime"`
		OrderingKey string            `json:"orderingKey"`
	} `json:"message"`
	Subscription    string `json:"subscription"`
	DeliveryAttempt int    `json:"deliveryAttempt"`
}

func bodyOf(t testing.TB, m *envelope.Message, form envelopetest.Form) []byte {
	t.Helper()
	r, err := envelopetest.NewRequest(t.Context(), "/", m, form)
	if err != nil {
		t.Fatal(err)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// Whatever parses is valid JSON, and survives being built and parsed again.
func FuzzParse(f *testing.F) {
	for _, form := range []envelopetest.Form{envelopetest.Push, envelopetest.StructuredEvent, envelopetest.LegacyEvent} {
		f.Add(bodyOf(f, sample(), form), "")
	}
	f.Add([]byte(`{"bucket":"b","name":"n","size":"1","generation":2,"updated":"2020-04-23T07:38:57.230Z"}`), "google.storage.object.finalize")
	f.Fuzz(func(t *testing.T, body []byte, eventType string) {
		m, err := parse(post(string(body), "ce-type", eventType))
		if err != nil {
			if bad, ok := errors.AsType[*envelope.Error](err); !ok || !bytes.Equal(bad.Body, body) {
				t.Fatalf("the error does not keep the body: %v", err)
			}
			return
		}
		if !json.Valid(body) {
			t.Fatal("invalid JSON was accepted")
		}
		_, _ = m.ObjectEvent() // It must not panic.
		again := mustParse(t, post(string(bodyOf(t, m, envelopetest.StructuredEvent))), nil)
		if diff := cmp.Diff(m, again); diff != "" {
			t.Fatalf("(-first +again):\n%s", diff)
		}
	})
}

// Both sides start from a request, as a handler does.
func BenchmarkPush(b *testing.B) {
	for _, size := range []int{1e3, 1e6} {
		m := sample()
		m.Data = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(m.Data)
		body := bodyOf(b, m, envelopetest.Push)
		run := func(name string, parse func(r *http.Request) error) {
			b.Run(fmt.Sprintf("%d/%s", size, name), func(b *testing.B) {
				reader := bytes.NewReader(body)
				r := httptest.NewRequest(http.MethodPost, "/", reader)
				b.SetBytes(int64(len(body)))
				b.ReportAllocs()
				for b.Loop() {
					reader.Reset(body)
					if err := parse(r); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("envelope", func(r *http.Request) error {
			_, err := envelope.Parse(r.Header, r.Body, nil)
			return err
		})
		// The peer is spared reading the body.
		run("encoding-json", func(*http.Request) error { return json.Unmarshal(body, new(plainPush)) })
	}
}
