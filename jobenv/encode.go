package jobenv

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/internal/jsonwalk"
	"github.com/runbridge/runbridge/internal/permanent"
)

// A Var is an environment variable.
type Var struct{ Name, Value string }

// Environ returns the variables as NAME=value, for a process or [Options.Environ].
func Environ(vars []Var) []string {
	environ := make([]string, len(vars))
	for i, v := range vars {
		environ[i] = v.Name + "=" + v.Value
	}
	return environ
}

// Variables chooses whose variables hold a message's data and attributes.
type Variables string

const (
	// BothVariables suits a job written for either predecessor, or for neither.
	BothVariables Variables = ""
	// AdapterVariables is crj-adapter's set, PUBSUB_DATA and PUBSUB_ATTR_<KEY>.
	// It loses the case of attribute keys, and attributes that no variable can hold.
	AdapterVariables Variables = "crj-adapter"
	// NullstoneVariables is the set of Nullstone's trigger, PUBSUB_MESSAGE and
	// PUBSUB_ATTRIBUTES.
	NullstoneVariables Variables = "nullstone"
)

// MaxBatchTasks is the most tasks that share a batch. It is how many checksums
// fit one variable.
const MaxBatchTasks = 500

// maxAttrVars leaves some of Cloud Run's 1,000 variables for the job's own.
// Pub/Sub allows only 100 attributes.
const maxAttrVars = 500

// An Encoder turns messages into the variables that [Load] reads. The zero
// value is ready to use.
type Encoder struct {
	Variables Variables
	// Payloads takes the messages that do not fit. Setting it says that the job
	// can follow a pointer there.
	Payloads PayloadStore
}

// Encode returns the variables that carry m. If one would be too large, it is
// left out and the whole message goes to the payload store; with no store the
// error is permanent, and names the variable.
func (e Encoder) Encode(ctx context.Context, m *envelope.Message) ([]Var, error) {
	if err := Check(m); err != nil {
		return nil, err
	}
	env := environment{vars: make([]Var, 0, 12+len(m.Attributes))}
	env.addMetadata(m)
	keys := sortedKeys(m.Attributes)
	scratch := make([]byte, 0, 512)
	data, dataSize := "", base64.StdEncoding.EncodedLen(len(m.Data))
	if dataSize <= MaxValueSize {
		data = base64.StdEncoding.EncodeToString(m.Data)
	}
	if e.Variables != NullstoneVariables {
		env.addSized(varData, data, dataSize)
		env.addAttributes(m.Attributes, keys)
	}
	form := formAdapter
	if e.Variables != AdapterVariables {
		form = formInline
		env.addSized(varMessage, data, dataSize)
		env.add(varAttributes, jsonValue(appendAttributes(scratch, m.Attributes, keys)))
	}
	if env.overflow == "" {
		scratch = appendString(append(scratch, `{"form":`...), form)
		env.add(varDelivery, jsonValue(append(appendMetadata(scratch, m), '}')))
	}
	if env.overflow == "" {
		return env.vars, nil
	}

	if e.Payloads == nil {
		cure := "set a payload store (PAYLOAD_URL) to carry larger messages"
		if e.Variables == BothVariables && strings.HasPrefix(env.overflow, varAttributes) {
			cure += ", or for a job that reads only " + varAttrPrefix + "<KEY>, give its route `variables: crj-adapter`"
		}
		return nil, permanent.Errorf("jobenv: %s: %s", env.overflow, cure)
	}
	url, sum, err := e.store(ctx, rand.Text()+".json", m)
	if err != nil {
		return nil, err
	}
	return append(env.vars, delivery(formPayload), Var{varPayloadURL, url}, Var{varPayloadSum, sum}), nil
}

// EncodeBatch stores each task's messages apart, and returns the variables for
// an execution of len(tasks) tasks. It needs a payload store.
func (e Encoder) EncodeBatch(ctx context.Context, tasks [][]*envelope.Message) ([]Var, error) {
	if e.Payloads == nil || len(tasks) == 0 || len(tasks) > MaxBatchTasks {
		return nil, permanent.Errorf("jobenv: a batch needs a payload store and 1 to %d tasks", MaxBatchTasks)
	}
	for _, m := range slices.Concat(tasks...) {
		if err := Check(m); err != nil {
			return nil, err
		}
	}
	folder := rand.Text()
	urls, sums := make([]string, len(tasks)), make([]string, len(tasks))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(32)
	for i, messages := range tasks {
		g.Go(func() (err error) {
			urls[i], sums[i], err = e.store(ctx, folder+taskFile(i), messages...)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return []Var{delivery(formBatch), {varBatchURL, strings.TrimSuffix(urls[0], taskFile(0))}, {varBatchSums, strings.Join(sums, ",")}}, nil
}

// Check returns a permanent error if no encoding could carry m exactly. That is
// so when its text is not UTF-8, which Pub/Sub never publishes.
func Check(m *envelope.Message) error {
	for _, s := range [...]string{m.ID, m.OrderingKey, m.Subscription, m.Topic} {
		if !utf8.ValidString(s) {
			return permanent.Errorf("jobenv: the message's id, ordering key, subscription or topic is not UTF-8")
		}
	}
	for key, value := range m.Attributes {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return permanent.Errorf("jobenv: attribute %.100q is not UTF-8: send bytes as the message's data", key)
		}
	}
	return nil
}

// store puts messages under a name that is never used again, so a store needs
// no right to overwrite, and no message has a say in where it goes.
func (e Encoder) store(ctx context.Context, name string, messages ...*envelope.Message) (url, sum string, err error) {
	payload := marshalPayload(messages)
	if url, err = e.Payloads.Put(ctx, name, payload); err != nil {
		return "", "", fmt.Errorf("jobenv: storing the payload: %w", err)
	}
	return url, checksum(payload), nil
}

func checksum(payload []byte) string {
	sum := sha256.Sum256(payload)
	return hex.EncodeToString(sum[:])
}

func taskFile(index int) string { return "/" + strconv.Itoa(index) + ".json" }

func delivery(form string) Var { return Var{varDelivery, `{"form":"` + form + `"}`} }

// environment collects the variables that fit.
type environment struct {
	vars     []Var
	overflow string // about the first that did not
}

// add leaves out a value with a NUL, which would end it. The JSON variables
// carry such values.
func (e *environment) add(name, value string) {
	if strings.IndexByte(value, 0) < 0 {
		e.addSized(name, value, len(value))
	}
}

func (e *environment) addSized(name, value string, size int) {
	if size = max(size, len(name)); size <= MaxValueSize {
		e.vars = append(e.vars, Var{name, value})
	} else if e.overflow == "" {
		e.overflow = fmt.Sprintf("%.300s would have %d bytes, over Cloud Run's limit of %d", name, size, MaxValueSize)
	}
}

func (e *environment) addMetadata(m *envelope.Message) {
	e.add(varID, m.ID)
	e.add(varPublishTime, jsonwalk.FormatTime(m.PublishTime))
	if m.Subscription != "" {
		e.add(varSubscription, m.Subscription)
	}
	if m.OrderingKey != "" {
		e.add(varOrderingKey, m.OrderingKey)
	}
	if m.DeliveryAttempt != 0 {
		e.add(varAttempt, strconv.Itoa(m.DeliveryAttempt))
	}
	// OpenTelemetry's names for trace context in a process's environment. Google's
	// Pub/Sub clients prefix the attributes.
	if parent := cmp.Or(m.Attributes["googclient_traceparent"], m.Attributes["traceparent"]); isTraceParent(parent) {
		e.add("TRACEPARENT", parent)
		if state := cmp.Or(m.Attributes["googclient_tracestate"], m.Attributes["tracestate"]); state != "" {
			e.add("TRACESTATE", state)
		}
	}
}

func isTraceParent(s string) bool {
	return len(s) == 55 && strings.Trim(s, "0123456789abcdef-") == ""
}

func (e *environment) addAttributes(attrs map[string]string, keys []string) {
	if len(keys) > maxAttrVars {
		e.overflow = cmp.Or(e.overflow, fmt.Sprintf("%d attributes need more than the %d %s variables that Cloud Run's limit of 1000 leaves room for", len(keys), maxAttrVars, varAttrPrefix))
		return
	}
	names := make([]string, len(keys))
	uses := make(map[string]int, len(keys))
	for i, key := range keys {
		names[i] = varAttrPrefix + strings.ToUpper(key)
		uses[names[i]]++
	}
	for i, name := range names {
		if uses[name] == 1 && !strings.ContainsFunc(keys[i], illegalInName) {
			e.add(name, attrs[keys[i]])
		}
	}
}

func illegalInName(r rune) bool { return r == '=' || unicode.IsControl(r) }
