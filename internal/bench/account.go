package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An account is one row of a made-up customer export.
type account struct {
	id, given, family, mail, remark, plan string
	joined                                time.Time
	cents                                 int
	lon, lat                              number
	dice                                  uint64 // varies the columns that other shapes add
}

// The second day differs from the first in one row in a hundred, and may lack another.
func changes(row int) bool { return row%100 == 7 }
func leaves(row int) bool  { return row%100 == 53 }

var (
	givenNames  = strings.Fields("Ada Bram Chloé Dmitri Elif Femi Grace Hugo Inês Jonas Keiko Liam Maya Nils Omar Priya Quinn Rosa Tomás Uma")
	familyNames = strings.Fields("Abbott Baptiste Castillo Dvořák Eriksen Fischer Gupta Haddad Ivanov Jónsson Kowalski Larsen Moreau Novak Okafor Petrov Rossi Sørensen Tanaka Weber")
	words       = strings.Fields("invoice meter moved refund call back paid late tariff router visit booked paper bill credit renewal query")
	plans       = strings.Fields("standard standard standard standard standard standard business student trial closed")
	worldWords  = strings.Fields("Привет Счёт Оплата Καλημέρα Πελάτη 請求書 お客様 支払い 고객 فاتورة ग्राहक ลูกค้า Überweisung 📦")
)

// newAccount returns the same account for the same row on every machine.
func newAccount(row int, secondDay bool) *account {
	r := rand.New(rand.NewPCG(0x72756e, uint64(row)))
	pick := func(list []string) string { return list[r.IntN(len(list))] }
	degrees := func(from, span float64) number {
		return number(strconv.FormatFloat(from+span*r.Float64(), 'f', 6, 64))
	}
	a := &account{
		// An odd multiplier permutes the rows, so keys are distinct and unsorted.
		id:     fmt.Sprintf("A%09d", uint64(row)*0x9e3779b1%(1<<29)),
		given:  pick(givenNames),
		family: pick(familyNames),
		remark: pick(words) + " " + pick(words) + ", " + pick(words) + " " + pick(words) + ", " + pick(words),
		plan:   pick(plans),
		joined: time.Unix(1e9+r.Int64N(8e8), 0).UTC(),
		cents:  r.IntN(1e7),
		lon:    degrees(-9, 30),
		lat:    degrees(37, 22),
		dice:   r.Uint64(),
	}
	a.mail = fmt.Sprintf("%c.Customer%d@Example.org", a.given[0], r.IntN(1e5))
	switch n := r.IntN(500); {
	case n == 0:
		a.remark += "\nsecond line"
	case n <= 10:
		a.remark += ` "urgent"`
	}
	if secondDay && changes(row) {
		a.cents += 250
	}
	return a
}

func (a *account) balance() string { return fmt.Sprintf("%d.%02d", a.cents/100, a.cents%100) }

// prose returns n words of the list, which differ by account and by salt.
func (a *account) prose(list []string, n int, salt uint64, sep string) string {
	r := rand.New(rand.NewPCG(a.dice, salt))
	picked := make([]string, n)
	for i := range picked {
		picked[i] = list[r.IntN(len(list))]
	}
	return strings.Join(picked, sep)
}

// A value is a cell of a file or a field of an expected record.
type value interface{ appendJSON([]byte) []byte }

type (
	text   string
	number string
	raw    string // any other JSON
	object []member
	member struct {
		name  string
		value value
	}
)

func (n number) appendJSON(b []byte) []byte { return append(b, n...) }
func (r raw) appendJSON(b []byte) []byte    { return append(b, r...) }

func (t text) appendJSON(b []byte) []byte {
	b, _ = jsontext.AppendQuote(b, string(t)) // It fails only on invalid UTF-8.
	return b
}

func (o object) appendJSON(b []byte) []byte {
	b = append(b, '{')
	for i, m := range o {
		if i > 0 {
			b = append(b, ',')
		}
		b = m.value.appendJSON(append(text(m.name).appendJSON(b), ':'))
	}
	return append(b, '}')
}

// cell returns a text or a number as a table holds it.
func (m member) cell() string {
	if t, ok := m.value.(text); ok {
		return string(t)
	}
	return string(m.value.appendJSON(nil))
}
