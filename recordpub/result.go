package recordpub

import (
	"fmt"
	"log/slog"

	"github.com/runbridge/runbridge/envelope"
)

const (
	// keptBadRecords is how many bad records a result lists.
	keptBadRecords = 100
	// sampleSize is how many messages of each kind a dry run shows.
	sampleSize = 3
)

// A Result says what a run did. With several tasks, it covers this task's share.
type Result struct {
	// Skipped says why the file was passed over. It is empty if it was read.
	Skipped string
	// Run is the run number that the messages carry.
	Run int64

	// Read is the number of records, the sum of the six counts that follow it.
	Read int64
	// New, Changed and Unchanged compare records with the ledger. With no state
	// all are new, and one that an interrupted run left in doubt is not unchanged.
	New, Changed, Unchanged int64
	// Repeated records lost to another in the file with the same key.
	Repeated int64
	// Late records have a key that a newer file had.
	Late int64
	// Bad records could not be published.
	Bad int64
	// Deleted is the number of keys that the file no longer has.
	Deleted int64

	// Published is how many records and deletions the sink confirmed, and
	// Messages how many messages held them. In a dry run, they say what would go.
	Published, Messages int64

	// BadRecords are the first 100. [Options.OnBadRecord] is given them all.
	BadRecords []BadRecord
	// Sample has, in a dry run, the first few messages of records and of deletions.
	Sample []*envelope.Message
}

// LogValue returns the result's counts, for package slog.
func (r *Result) LogValue() slog.Value {
	return slog.GroupValue(
		slog.Int64("run", r.Run), slog.Int64("read", r.Read),
		slog.Int64("new", r.New), slog.Int64("changed", r.Changed), slog.Int64("unchanged", r.Unchanged),
		slog.Int64("repeated", r.Repeated), slog.Int64("late", r.Late), slog.Int64("bad", r.Bad), slog.Int64("deleted", r.Deleted),
		slog.Int64("published", r.Published), slog.Int64("messages", r.Messages))
}

// A BadRecord is a record that could not be published. It is never recorded as
// sent, nor taken as deleted.
type BadRecord struct {
	// Line is where the record starts; in a spreadsheet, its row.
	Line int
	// Field is empty if the whole record is at fault.
	Field  string
	Reason string
}

// String returns the line, the field and the reason.
func (b BadRecord) String() string {
	if b.Field == "" {
		return fmt.Sprintf("line %d: %s", b.Line, b.Reason)
	}
	return fmt.Sprintf("line %d, field %q: %s", b.Line, b.Field, b.Reason)
}

// A BadRecordsError ends a run that published every good record, and met bad ones.
type BadRecordsError struct {
	Count int64
	First BadRecord
	// DeletesWithheld says that nothing was deleted, because a bad record's key
	// could not be read.
	DeletesWithheld bool
}

func (e *BadRecordsError) Error() string {
	text := fmt.Sprintf("%d bad records, the first at %v", e.Count, e.First)
	if e.Count == 1 {
		text = fmt.Sprintf("a bad record at %v", e.First)
	}
	if e.DeletesWithheld {
		text += " (nothing was deleted, because a key could not be read)"
	}
	return text
}

// Permanent reports that running the same file again would not help.
func (e *BadRecordsError) Permanent() bool { return true }

// Progress says how far a run has come.
type Progress struct {
	// Publishing is false while the file is read, when Done and Total count
	// bytes. It is true while a plan is applied, when they count records.
	Publishing bool
	// Total is 0 if it is not known.
	Done, Total int64
}
