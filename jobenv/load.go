package jobenv

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/jsonwalk"
)

// ErrNoMessage means that the job was not started by a message: by hand, say,
// or on a schedule.
var ErrNoMessage = errors.New("jobenv: the job was not started by a message")

// maxPayloadSize is well above the largest batch that a dispatcher makes.
const maxPayloadSize = 512 << 20

// A Task is one task of a job's execution, and the work it was given.
type Task struct {
	// Messages has one message, or this task's share of a batch. Messages with
	// one ordering key are in order.
	Messages []*envelope.Message
	// Batched says that no other task has these messages. Otherwise every task
	// of the execution has the same message, and may divide its work by Index
	// and Count.
	Batched bool
	// Index counts from 0 and is below Count, which is 1 outside Cloud Run.
	Index, Count int
	// Attempt is 0 at first, and rises each time that Cloud Run retries the task.
	Attempt int
}

// Options adjusts [Load]. A nil *Options means the defaults.
type Options struct {
	// Fetch opens payloads that are not files. A job whose dispatcher keeps
	// payloads in a bucket needs gcspayload.NewFetcher.
	Fetch Fetcher
	// Environ is the environment as NAME=value. Nil means [os.Environ].
	Environ []string
}

// Load returns the task that this process runs, or [ErrNoMessage]. It fetches
// messages that are in a payload store, and verifies their checksum.
//
// crj-adapter's variables do not keep the case of attribute keys; Load gives
// those keys in lower case.
func Load(ctx context.Context, opts *Options) (*Task, error) {
	opts = cmp.Or(opts, new(Options))
	l := newLoader(opts.Environ)
	task := &Task{
		Index:   l.number("CLOUD_RUN_TASK_INDEX"),
		Count:   max(1, l.number("CLOUD_RUN_TASK_COUNT")),
		Attempt: l.number("CLOUD_RUN_TASK_ATTEMPT"),
	}
	m := new(envelope.Message)
	switch form := l.metadata(m); {
	case l.err != nil:
	case form == "":
		return nil, ErrNoMessage
	case form == formInline:
		m.Data, m.Attributes = l.data(varMessage), l.attributes()
		task.Messages = []*envelope.Message{m}
	case form == formAdapter:
		m.Data, m.Attributes = l.data(varData), l.adapterAttributes()
		task.Messages = []*envelope.Message{m}
	case form == formPayload:
		task.Messages, l.err = opts.Fetch.messages(ctx, l.env[varPayloadURL], l.env[varPayloadSum])
	case form == formBatch:
		sums := strings.Split(l.env[varBatchSums], ",")
		// With fewer tasks, some messages would never be read.
		if task.Batched = true; task.Count != len(sums) || task.Index >= len(sums) {
			return nil, fmt.Errorf("jobenv: this is task %d of %d, but the batch is for %d tasks", task.Index, task.Count, len(sums))
		}
		task.Messages, l.err = opts.Fetch.messages(ctx, l.env[varBatchURL]+taskFile(task.Index), sums[task.Index])
	default:
		l.fail(varDelivery, fmt.Errorf("unknown form %.50q: the dispatcher is newer than this job's jobenv", form))
	}
	if l.err != nil {
		return nil, fmt.Errorf("jobenv: %w", l.err)
	}
	return task, nil
}

// A loader reads variables, and keeps the first error.
type loader struct {
	env map[string]string
	err error
}

func newLoader(environ []string) *loader {
	if environ == nil {
		environ = os.Environ()
	}
	l := &loader{env: make(map[string]string, len(environ))}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		l.env[name] = value
	}
	return l
}

func (l *loader) fail(name string, err error) {
	if err != nil && l.err == nil {
		l.err = fmt.Errorf("%s: %w", name, err)
	}
}

func (l *loader) has(name string) bool {
	_, ok := l.env[name]
	return ok
}

// metadata reads all but m's data and attributes, and returns the form in
// which those travel: "" if there is no message.
func (l *loader) metadata(m *envelope.Message) (form string) {
	if delivery := l.env[varDelivery]; delivery != "" {
		l.fail(varDelivery, jsonwalk.Document([]byte(delivery), func(w *jsonwalk.Walker, name []byte) {
			if string(name) == "form" {
				form = w.String()
			} else {
				readMember(m, w, name)
			}
		}))
		if form == "" {
			l.fail(varDelivery, errors.New(`no "form"`))
		}
		return form
	}

	// A predecessor set the variables, or a person did.
	switch {
	case l.env[varPayloadURL] != "":
		return formPayload
	case l.has(varMessage) || l.has(varAttributes) && !l.has(varData):
		form = formInline
	case l.has(varData) || l.has(varID):
		form = formAdapter
	default:
		return ""
	}
	var err error
	m.PublishTime, err = jsonwalk.ParseTime(l.env[varPublishTime])
	l.fail(varPublishTime, err)
	m.ID, m.Subscription, m.OrderingKey = l.env[varID], l.env[varSubscription], l.env[varOrderingKey]
	m.DeliveryAttempt = l.number(varAttempt)
	return form
}

func (l *loader) number(name string) int {
	n, err := strconv.ParseUint(cmp.Or(l.env[name], "0"), 10, 31)
	if err != nil {
		l.fail(name, errors.New("not a whole number"))
	}
	return int(n)
}

func (l *loader) data(name string) []byte {
	if l.env[name] == "" {
		return nil
	}
	data, err := base64.StdEncoding.DecodeString(l.env[name])
	l.fail(name, err)
	return data
}

func (l *loader) attributes() (attrs map[string]string) {
	// A workflow encodes a missing map as null.
	if text := l.env[varAttributes]; text != "" && text != "null" {
		l.fail(varAttributes, jsonwalk.Document([]byte(text), jsonwalk.IntoStrings(&attrs)))
	}
	return attrs
}

func (l *loader) adapterAttributes() (attrs map[string]string) {
	if !l.has(varDelivery) && l.has(varAttributes) {
		return l.attributes()
	}
	for name, value := range l.env {
		if key, ok := strings.CutPrefix(name, varAttrPrefix); ok {
			if attrs == nil {
				attrs = map[string]string{}
			}
			attrs[strings.ToLower(key)] = value
		}
	}
	return attrs
}

// messages fetches, verifies and decodes a payload.
func (fetch Fetcher) messages(ctx context.Context, url, sum string) (_ []*envelope.Message, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the payload at %q: %w", url, err)
		}
	}()
	r, err := fetch.open(ctx, url)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	payload, err := io.ReadAll(io.LimitReader(r, maxPayloadSize))
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(checksum(payload), sum) {
		return nil, errors.New("its SHA-256 is not the one in the job's variables: it was changed or cut after it was stored")
	}
	messages, err := unmarshalPayload(payload)
	if err == nil && messages == nil {
		err = errors.New(`no "messages"`)
	}
	return messages, err
}
