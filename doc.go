// Package runbridge is the event plumbing around Cloud Run:
//
//	file in a bucket -> changed records -> Pub/Sub -> service or job -> your code
//
// This package is empty. Import the ones below it:
//
//   - [github.com/runbridge/runbridge/dispatch] turns a function into a Pub/Sub
//     handler that acknowledges correctly, and starts Cloud Run jobs from messages.
//   - [github.com/runbridge/runbridge/jobenv] gives a job the message that
//     started it.
//   - [github.com/runbridge/runbridge/recordpub] publishes a file's new and
//     changed records.
//   - [github.com/runbridge/runbridge/envelope] parses every form of delivery,
//     [github.com/runbridge/runbridge/format] maps records to JSON, and
//     [github.com/runbridge/runbridge/state] is the store under claims and ledgers.
//
// None of these six links a Google client. What needs one is in a package under
// its owner, and takes your client.
package runbridge
