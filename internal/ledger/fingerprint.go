package ledger

import (
	"bytes"

	"github.com/zeebo/xxh3"
)

// Fingerprint adds up the hashes of a record's members, so their order does not
// matter, at any depth. The record is compact JSON with canonical escapes, and
// its members, each `"name":value`, end at ends. The first begins at start.
//
// Fingerprints are stored: changing them changes the ledger's format.
func Fingerprint(record []byte, start uint32, ends []uint32) (sum uint64) {
	for _, end := range ends {
		member := record[start:end]
		if last := member[len(member)-1]; last != '}' && last != ']' {
			sum += xxh3.Hash(member)
		} else if h, ok := hashPoint(member); ok {
			sum += h
		} else {
			h, _ = hashMember(member, 0)
			sum += h
		}
		start = end + 1
	}
	return sum
}

const pointType, pointStart = `"type":"Point"`, `{` + pointType + `,"coordinates":[`

var pointTypeHash = xxh3.HashString(pointType)

// hashPoint gives hashMember's result, without its scan, for the one object that
// a table's record often has: a point as the geojson conversions write it.
func hashPoint(member []byte) (uint64, bool) {
	open, end := bytes.IndexByte(member, '{'), len(member)-1
	if open < 0 || member[end] != '}' {
		return 0, false
	}
	numbers, ok := bytes.CutPrefix(member[open:], []byte(pointStart))
	if !ok || bytes.IndexByte(numbers, '"') >= 0 || bytes.IndexByte(numbers, '{') >= 0 {
		return 0, false
	}
	h := xxh3.Hash(member[:open]) + pointTypeHash + xxh3.Hash(member[open+len(`{`+pointType+`,`):end])
	return hashPiece(member[end:], h), true
}

// hashMember hashes the member at b[i], and returns where it ends. Its text is
// hashed in pieces, between which the members of each object in it are added up.
func hashMember(b []byte, i int) (h uint64, end int) {
	piece, arrays := i, 0
	for ; i < len(b); i++ {
		if !structural[b[i]] {
			continue
		}
		switch b[i] {
		case '"':
			for i++; b[i] != '"'; i++ {
				if b[i] == '\\' {
					i++
				}
			}
		case '[':
			arrays++
		case ']':
			arrays--
		case '{':
			h = hashPiece(b[piece:i], h)
			for b[i] != '}' {
				var part uint64
				part, i = hashMember(b, i+1)
				h += part
			}
			piece = i
		default:
			if arrays == 0 {
				return hashPiece(b[piece:i], h), i
			}
		}
	}
	return hashPiece(b[piece:], h), i
}

var structural = [256]bool{'"': true, '[': true, ']': true, '{': true, '}': true, ',': true}

// hashPiece is [xxh3.HashSeed], which has a quicker form for a seed of zero.
func hashPiece(b []byte, seed uint64) uint64 {
	if seed == 0 {
		return xxh3.Hash(b)
	}
	return xxh3.HashSeed(b, seed)
}
