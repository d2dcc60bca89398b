// Package jobenv carries a message into a Cloud Run job through environment
// variables, and gives it back to the job exactly as it was published.
//
// A job calls [Load]. It reads the variables of runbridge, of crj-adapter or of
// Nullstone's trigger, and fetches a message that was too large for them. Code
// that loops over [Task.Messages] works the same whether or not its messages
// are batched.
//
// A dispatcher uses an [Encoder]. The variables are described for other
// languages in docs/job-contract.md.
package jobenv

// MaxValueSize is Cloud Run's limit on a variable in bytes, which holds 24,576
// bytes of data as base64.
const MaxValueSize = 32768

const (
	varID           = "PUBSUB_MESSAGE_ID"
	varPublishTime  = "PUBSUB_PUBLISH_TIME"
	varData         = "PUBSUB_DATA"
	varAttrPrefix   = "PUBSUB_ATTR_"
	varMessage      = "PUBSUB_MESSAGE"
	varAttributes   = "PUBSUB_ATTRIBUTES"
	varSubscription = "PUBSUB_SUBSCRIPTION"
	varOrderingKey  = "PUBSUB_ORDERING_KEY"
	varAttempt      = "PUBSUB_DELIVERY_ATTEMPT"
	varPayloadURL   = "PUBSUB_PAYLOAD_URL"
	varPayloadSum   = "PUBSUB_PAYLOAD_SHA256"
	varBatchURL     = "PUBSUB_BATCH_URL"
	varBatchSums    = "PUBSUB_BATCH_SHA256"

	// varDelivery says which of the others hold the message, and has its exact
	// metadata. An execution's variables are merged into the job's own, which
	// cannot be removed, so a variable's mere presence proves nothing.
	varDelivery = "PUBSUB_DELIVERY"
)

// The values of "form" in varDelivery.
const (
	formInline  = "inline"      // varMessage and varAttributes
	formAdapter = "crj-adapter" // varData and varAttrPrefix
	formPayload = "payload"
	formBatch   = "batch"
)
