package envelope

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/runbridge/runbridge/internal/jsonwalk"
)

// MaxBodySize is the largest request body, 16 MiB. The largest message that
// Pub/Sub allows makes a body of about 13.4 MB.
const MaxBodySize = 16 << 20

// ErrTooLarge is the cause of an [*Error] for a body over [MaxBodySize].
var ErrTooLarge = errors.New("the request body is over the limit of 16 MiB")

// Options adjusts [Parse]. A nil *Options means the defaults.
type Options struct {
	// Unwrapped says that the subscription unwraps payloads, so that a body is
	// the message's data whatever it looks like. It is needed only when the
	// subscription does not write metadata; messages then have no ID and no
	// attributes.
	Unwrapped bool
}

// The headers of an unwrapped push, in canonical form.
const (
	headerID           = "X-Goog-Pubsub-Message-Id"
	headerPublishTime  = "X-Goog-Pubsub-Publish-Time"
	headerSubscription = "X-Goog-Pubsub-Subscription-Name"
	headerOrderingKey  = "X-Goog-Pubsub-Ordering-Key"
	headerAttempt      = "X-Goog-Pubsub-Delivery-Attempt"
)

// headers stands for http.Header. Importing net/http would double the size of a
// job, which needs this package only for [Message].
type headers map[string][]string

func (h headers) get(canonical string) string {
	if values := h[canonical]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// bodies holds buffers that no parsed message refers to.
var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Parse reads the message in a request, given its Header and Body. The request
// may be a push, wrapped or unwrapped; a CloudEvent, in binary or structured
// mode; or a legacy background event.
//
// An unwrapped push has attributes as headers. Their keys arrive in lower case,
// and those named like a transport header are left out.
//
// Malformed input gives an [*Error]. Any other error is a failure to read the
// body, which a redelivery may mend. A body that declares more than
// [MaxBodySize] is refused unread, and no other is read past that size.
func Parse(header map[string][]string, r io.Reader, opts *Options) (*Message, error) {
	h := headers(header)
	buf := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(buf)
	if err := readBody(buf, h, r); err != nil {
		return nil, err
	}
	body := buf.Bytes()

	var m *Message
	var err error
	switch {
	// Unwrapped attributes are headers, so a publisher can make such a push look
	// like a CloudEvent. It cannot set Pub/Sub's own header: test that first.
	case h.get(headerID) != "":
		m, err = parseUnwrapped(h, body)
	case opts != nil && opts.Unwrapped:
		m = &Message{Data: clone(body)}
	case h.get("Ce-Type") != "":
		m, err = parseBinary(h, body)
	default:
		m, err = parseDocument(body)
	}
	if err != nil {
		return nil, &Error{Body: clone(body), Err: err}
	}
	return m, nil
}

func readBody(buf *bytes.Buffer, h headers, r io.Reader) error {
	buf.Reset()
	declared, _ := strconv.ParseInt(cmp.Or(h.get("Content-Length"), "0"), 10, 64) // Only a hint.
	if declared > MaxBodySize {
		return &Error{Err: ErrTooLarge}
	}
	if r == nil {
		return nil
	}
	expected := cmp.Or(max(declared, 0), 1<<20)
	buf.Grow(int(max(declared, 0)) + bytes.MinRead)
	n, err := buf.ReadFrom(io.LimitReader(r, expected+1))
	if err == nil && n > expected {
		// Doubling up to the limit would take four times as much memory.
		buf.Grow(int(MaxBodySize+1-n) + bytes.MinRead)
		_, err = buf.ReadFrom(io.LimitReader(r, MaxBodySize+1-n))
	}
	switch {
	case buf.Len() > MaxBodySize:
		return &Error{Err: ErrTooLarge}
	case err != nil:
		return fmt.Errorf("envelope: reading the request body: %w", err)
	}
	return nil
}

// clone copies b, giving nil for no bytes.
func clone(b []byte) []byte { return append([]byte(nil), b...) }

func parseBinary(h headers, body []byte) (*Message, error) {
	if strings.Contains(h.get("Content-Type"), "protobuf") {
		return nil, errors.New("the event's data is protobuf: set the trigger's event data content type to application/json")
	}
	t, err := jsonwalk.ParseTime(h.get("Ce-Time"))
	if err != nil {
		return nil, fmt.Errorf("header ce-time: %w", err)
	}
	return Event{ID: h.get("Ce-Id"), Type: h.get("Ce-Type"), Source: h.get("Ce-Source"), Time: t, Data: body}.message()
}

func parseUnwrapped(h headers, body []byte) (*Message, error) {
	m := &Message{
		ID:           h.get(headerID),
		Data:         clone(body),
		Subscription: h.get(headerSubscription),
		// The second spelling is the emulator's.
		OrderingKey: cmp.Or(h.get(headerOrderingKey), h.get("X-Goog-Ordering-Key")),
	}
	var err error
	if m.PublishTime, err = jsonwalk.ParseTime(h.get(headerPublishTime)); err != nil {
		return nil, fmt.Errorf("header x-goog-pubsub-publish-time: %w", err)
	}
	if m.DeliveryAttempt, err = strconv.Atoi(cmp.Or(h.get(headerAttempt), "0")); err != nil {
		return nil, errors.New("header x-goog-pubsub-delivery-attempt: not a whole number")
	}
	for name, values := range h {
		name = strings.ToLower(name)
		if len(values) == 0 || isTransport(name, values[0]) {
			continue
		}
		if m.Attributes == nil {
			m.Attributes = map[string]string{}
		}
		m.Attributes[name] = values[0]
	}
	return m, nil
}

// isTransport reports whether a header was added on the way, and so is not an
// attribute. Credentials above all must not travel on with the message.
func isTransport(name, value string) bool {
	switch name {
	case "accept", "accept-charset", "accept-encoding", "authorization", "connection", "content-length", "cookie",
		"expect", "forwarded", "from", "host", "http2-settings", "keep-alive", "proxy-authorization", "te",
		"transfer-encoding", "upgrade", "user-agent", "via", "x-cloud-trace-context":
		return true
	case "content-type":
		return value == "application/x-www-form-urlencoded" // The emulator's, when no attribute sets one.
	}
	for _, prefix := range [...]string{"x-goog-", "x-google-", "x-forwarded-", "x-serverless-", "x-appengine-", "x-envoy-"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}
