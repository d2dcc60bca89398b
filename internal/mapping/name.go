package mapping

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Tidy removes the white space and invisible marks around a name.
func Tidy(name string) string {
	return strings.TrimSpace(strings.Trim(strings.TrimSpace(name), "\ufeff\u200b\u200e\u200f"))
}

// Fold returns the same text for names that differ only in case, in the amount
// of white space, or in how their accents are encoded.
func Fold(name string) string {
	return norm.NFC.String(strings.ToLower(strings.ToUpper(strings.Join(strings.Fields(Tidy(name)), " "))))
}

// Loose returns the same text for names that differ only as [Fold] allows, or in
// how their words are joined. A mark at the start joins nothing: _id is not id.
func Loose(name string) string {
	name = Fold(name)
	rest := strings.TrimLeft(name, "_-")
	return name[:len(name)-len(rest)] + joiners.Replace(rest)
}

// The first is a space in an XML name, as SharePoint writes it.
var joiners = strings.NewReplacer("_x0020_", "", " ", "", "_", "", "-", "")
