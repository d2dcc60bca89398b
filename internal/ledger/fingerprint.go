package ledger

import (
	"bytes"

	"github.com/zeebo/xxh3"
)

// HashMember returns what a member, `"name":value` in compact JSON with
// canonical escapes, adds to its record's fingerprint. A fingerprint is the sum
// of these, so the order of members does not matter, at any depth. Fingerprints
// are stored: changing this function changes the ledger's format.
func HashMember(member []byte) uint64 {
	switch member[len(member)-1] {
	case '}':
		if h, ok := hashPoint(member); ok {
			return h
		}
	case ']':
	default:
		return xxh3.Hash(member)
	}
	h, _ := hashMember(member, 0)
	return h
}

const pointType, pointStart = `"type":"Point"`, `{` + pointType + `,"coordinates":[`

var pointTypeHash = xxh3.HashString(pointType)

// hashPoint gives hashMember's result, without its scan, for the one object that
// a table's record often has: a point as the geojson conversions write it.
func hashPoint(member []byte) (uint64, bool) {
	open, end := bytes.IndexByte(member, '{'), len(member)-1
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
