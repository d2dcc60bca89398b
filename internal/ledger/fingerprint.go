package ledger

import (
	"github.com/zeebo/xxh3"
)

// HashMember returns what a member, `"name":value` in compact JSON with
// canonical escapes, adds to its record's fingerprint. A fingerprint is the sum
// of these, so the order of members does not matter, at any depth. Fingerprints
// are stored: changing this function changes the ledger's format.
func HashMember(member []byte) uint64 {
	if last := member[len(member)-1]; last != '}' && last != ']' {
		return xxh3.Hash(member)
	}
	h, _ := hashMember(member, 0)
	return h
}

// hashMember hashes the member at b[i], and returns where it ends.
func hashMember(b []byte, i int) (uint64, int) {
	value := stringEnd(b, i) + 1
	if c := b[value]; c == '{' || c == '[' {
		h, end := hashContainer(b, value)
		return xxh3.HashSeed(b[i:value+1], h), end
	}
	end := scalarEnd(b, value)
	return xxh3.Hash(b[i:end]), end
}

// hashContainer hashes the object or array at b[i], and returns where it ends.
func hashContainer(b []byte, i int) (uint64, int) {
	var h, part uint64
	object := b[i] == '{'
	for i++; b[i] != '}' && b[i] != ']'; {
		if b[i] == ',' {
			i++
		}
		switch start := i; {
		case object:
			part, i = hashMember(b, i)
			h += part
		case b[i] == '{' || b[i] == '[':
			part, i = hashContainer(b, i)
			h = xxh3.HashSeed(b[start:start+1], xxh3.HashStringSeed(",", h)+part)
		default:
			i = scalarEnd(b, i)
			h = xxh3.HashSeed(b[start:i], h)
		}
	}
	return h, i + 1
}

// scalarEnd returns the end of the scalar at b[i], which is in a container.
func scalarEnd(b []byte, i int) int {
	if b[i] == '"' {
		return stringEnd(b, i)
	}
	for b[i] != ',' && b[i] != '}' && b[i] != ']' {
		i++
	}
	return i
}

func stringEnd(b []byte, i int) int {
	for i++; b[i] != '"'; i++ {
		if b[i] == '\\' {
			i++
		}
	}
	return i + 1
}
