package recordpub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/permanent"
	"github.com/runbridge/runbridge/internal/pubsublimit"
	"github.com/runbridge/runbridge/internal/records"
)

// The attributes that the publisher sets.
const (
	attributePrefix  = "runbridge_"
	sourceAttribute  = attributePrefix + "source"
	runAttribute     = attributePrefix + "run"
	changeAttribute  = attributePrefix + "change"
	subjectAttribute = attributePrefix + "subject" // only on a message that wraps its records
	datasetAttribute = attributePrefix + "dataset" // only with state.dataset
	ownAttributes    = 5
)

// The values of changeAttribute.
const (
	changeUpsert = "upsert"
	changeDelete = "delete"
)

// A Batch is the content of one of a publisher's messages.
type Batch[T any] struct {
	// Records are in file order.
	Records []T
	// Deleted says that the records are deletions, which have only their key
	// fields.
	Deleted bool
	// Run orders the versions of a record: keep the one with the highest. Keep
	// a deletion's too, so that a late message does not undo it.
	Run int64
	// Source is the file's path or URL.
	Source string
	// Dataset is the part of the file's name that state.dataset picks.
	Dataset string
}

// Decode reads a publisher's message, whether it is a bare record or a batch,
// as [json.Unmarshal] does. It also reads event-publisher's messages, which
// have no run number. Its errors are permanent.
func Decode[T any](m *envelope.Message) (*Batch[T], error) {
	b := &Batch[T]{
		Deleted: m.Attributes[changeAttribute] == changeDelete,
		Source:  m.Attributes[sourceAttribute],
		Dataset: m.Attributes[datasetAttribute],
	}
	run, ours := m.Attributes[runAttribute]
	subject, wrapped := m.Attributes[subjectAttribute]
	var err error
	if b.Run, err = strconv.ParseInt(cmp.Or(run, "0"), 10, 64); err != nil {
		return nil, permanent.Errorf("the attribute %s is not a number", runAttribute)
	}

	var members map[string]json.RawMessage
	if wrapped || !ours {
		if err := m.Decode(&members); err != nil {
			return nil, err
		}
	}
	if _, hasGobits := members["gobits"]; !ours && hasGobits && len(members) == 2 {
		delete(members, "gobits")
		for subject = range members {
			wrapped = true
		}
	}
	if !wrapped {
		b.Records = make([]T, 1)
		err = m.Decode(&b.Records[0])
	} else if list, ok := members[subject]; ok {
		err = (&envelope.Message{Data: list}).Decode(&b.Records)
	} else {
		err = permanent.Errorf("the message has no records under %q", subject)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// subject returns the key that holds a message's records, or "" if each record
// goes bare.
func (t *Topic) subject() string {
	if t.BatchSize > 0 {
		return cmp.Or(t.Subject, "data")
	}
	return t.Subject
}

// wrapping returns what comes before and after a message's records.
func (t *Topic) wrapping(eventID string) (before, after []byte) {
	if t.subject() == "" {
		return nil, nil
	}
	before = []byte("{")
	if !t.NoGobits {
		before = fmt.Appendf(before, `"gobits":[%s],`, gobits(eventID))
	}
	return append(records.AppendString(before, t.subject()), ":["...), []byte("]}")
}

// gobits returns the trace entry that event-publisher's consumers expect.
func gobits(eventID string) []byte {
	function, executionType := os.Getenv("X_GOOGLE_FUNCTION_NAME"), ""
	if function != "" {
		executionType = "cloud_function"
	} else if os.Getenv("BUILDER_OUTPUT") != "" {
		executionType = "cloud_build"
	}
	b := time.Now().UTC().AppendFormat([]byte(`{"processed":"`), `2006-01-02T15:04:05.000Z"`)
	for _, entry := range [][2]string{
		{"gcp_project", os.Getenv("X_GOOGLE_GCP_PROJECT")},
		{"execution_type", executionType},
		{"execution_trigger_type", os.Getenv("FUNCTION_TRIGGER_TYPE")},
		{"function_name", function},
		{"function_version", os.Getenv("X_GOOGLE_FUNCTION_VERSION")},
		{"event_id", eventID},
	} {
		if value := pubsublimit.FitValue(entry[1]); value != "" {
			b = records.AppendString(fmt.Appendf(b, `,"%s":`, entry[0]), value)
		}
	}
	return append(b, '}')
}
