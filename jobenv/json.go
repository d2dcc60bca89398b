package jobenv

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/jsonwalk"
)

// marshalPayload writes the JSON that goes to a payload store.
func marshalPayload(messages []*envelope.Message) []byte {
	size := 0
	for _, m := range messages {
		size += base64.StdEncoding.EncodedLen(len(m.Data)) + 512
	}
	b := append(make([]byte, 0, size), `{"messages":[`...)
	for i, m := range messages {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendAttributes(append(b, `{"attributes":`...), m.Attributes, sortedKeys(m.Attributes))
		b = appendMetadata(b, m)
		b = base64.StdEncoding.AppendEncode(append(b, `,"data":"`...), m.Data)
		b = append(b, `"}`...)
	}
	return append(b, "]}\n"...)
}

func unmarshalPayload(payload []byte) ([]*envelope.Message, error) {
	var messages []*envelope.Message
	err := jsonwalk.Document(payload, func(w *jsonwalk.Walker, name []byte) {
		if string(name) != "messages" {
			return
		}
		w.Array(func(w *jsonwalk.Walker) {
			m := new(envelope.Message)
			w.Object(func(w *jsonwalk.Walker, name []byte) { readMember(m, w, name) })
			messages = append(messages, m)
		})
	})
	return messages, err
}

// appendMetadata appends members to an object that has one already.
func appendMetadata(b []byte, m *envelope.Message) []byte {
	for _, member := range [...][2]string{
		{`,"id":`, m.ID},
		{`,"publish_time":`, jsonwalk.FormatTime(m.PublishTime)},
		{`,"ordering_key":`, m.OrderingKey},
		{`,"subscription":`, m.Subscription},
		{`,"topic":`, m.Topic},
	} {
		if member[1] != "" {
			b = appendString(append(b, member[0]...), member[1])
		}
	}
	if m.DeliveryAttempt != 0 {
		b = strconv.AppendInt(append(b, `,"delivery_attempt":`...), int64(m.DeliveryAttempt), 10)
	}
	return b
}

func readMember(m *envelope.Message, w *jsonwalk.Walker, name []byte) {
	switch string(name) {
	case "id":
		m.ID = w.String()
	case "publish_time":
		m.PublishTime = w.Time()
	case "ordering_key":
		m.OrderingKey = w.String()
	case "subscription":
		m.Subscription = w.String()
	case "topic":
		m.Topic = w.String()
	case "delivery_attempt":
		m.DeliveryAttempt = int(w.Int())
	case "attributes":
		m.Attributes = w.Strings()
	case "data":
		m.Data = w.Base64()
	}
}

func sortedKeys(attrs map[string]string) []string {
	keys := slices.AppendSeq(make([]string, 0, len(attrs)), maps.Keys(attrs))
	slices.Sort(keys)
	return keys
}

func appendAttributes(b []byte, attrs map[string]string, keys []string) []byte {
	b = append(b, '{')
	for i, key := range keys {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendString(append(appendString(b, key), ':'), attrs[key])
	}
	return append(b, '}')
}

func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // It fails only on invalid UTF-8, which Check refuses.
	return b
}

// jsonValue makes a variable's value of JSON. Cloud Run says that it does not
// expand $(NAME) or $$, but the API it derives from does; escaped, they reach
// the job unchanged either way.
func jsonValue(b []byte) string {
	s := string(b)
	if strings.Contains(s, "$(") || strings.Contains(s, "$$") {
		return strings.ReplaceAll(s, "$", `\u0024`)
	}
	return s
}
