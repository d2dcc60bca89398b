// Package recordpub publishes a file's new and changed records.
//
// A [Publisher] reads CSV, TSV, JSON, JSON Lines or OData Atom from a [Source],
// maps each record as its [Config] says, and sends the records to a [Sink] in
// file order. Consumers read the messages with [Decode]. The packages
// pubsubsink, gcssource and xlsx add Pub/Sub, Cloud Storage and spreadsheets.
//
// # Delivery
//
// With a state section, a run is a plan and then its application. The plan
// reads the whole file and compares it with a ledger, so a file that cannot be
// read to its end publishes nothing. The changes are marked as in doubt, then
// published, and each is recorded as sent only once the sink has confirmed it.
//
// A run may fail or be killed at any point, and runs may overlap. Once a run
// succeeds, a consumer that keeps, per key, the record with the highest run
// number holds the newest file's version of every record, and with deletes on,
// nothing else. Run numbers only rise. A record can arrive more than once.
//
// With no state section, every record is published as it is read.
//
// # Errors
//
// An error that a retry cannot mend, such as a malformed file or a
// [*BadRecordsError], has a method Permanent() bool that returns true, which
// package dispatch understands. After any other error, run the file again.
package recordpub
