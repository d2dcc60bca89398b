package oidc_test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/runbridge/runbridge/dispatch/oidc"
)

func ExampleRequire() {
	h := http.NotFoundHandler() // In a program: a dispatch.Handler.

	h, err := oidc.Require(h, "https://adapter.example.com/", "push@shop.iam.gserviceaccount.com", nil)
	if err != nil {
		log.Fatal(err)
	}

	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest("POST", "/", nil))
	fmt.Println(w.Code)
	// Output: 401
}

type claims = map[string]any

var encode = base64.RawURLEncoding.EncodeToString

// keyServer answers any request with its key, without a network.
type keyServer struct{ key *rsa.PrivateKey }

func (s keyServer) RoundTrip(*http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	fmt.Fprintf(w, `{"keys":[{"kid":"k","kty":"RSA","alg":"RS256","e":"AQAB","n":%q}]}`, encode(s.key.N.Bytes()))
	return w.Result(), nil
}

func TestRequire(t *testing.T) {
	const audience, email = "https://adapter.example.com/", "push@shop.iam.gserviceaccount.com"
	newKey := func() *rsa.PrivateKey {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	key := newKey()
	bearer := func(key *rsa.PrivateKey, algorithm string, changes claims) string {
		c := claims{"iss": "https://accounts.google.com", "aud": audience, "email": email, "email_verified": true, "exp": time.Now().Add(time.Hour).Unix()}
		maps.Copy(c, changes)
		payload, _ := json.Marshal(c)
		text := encode(fmt.Appendf(nil, `{"alg":%q,"kid":"k"}`, algorithm)) + "." + encode(payload)
		sum := sha256.Sum256([]byte(text))
		signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, sum[:])
		if err != nil {
			t.Fatal(err)
		}
		return "Bearer " + text + "." + encode(signature)
	}

	for name, tc := range map[string]struct{ header, refusal string }{
		"good":             {bearer(key, "RS256", nil), ""},
		"short issuer":     {bearer(key, "RS256", claims{"iss": "accounts.google.com"}), ""},
		"no token":         {"", "no bearer token"},
		"not a JWT":        {"Bearer x", "not a JWT"},
		"another key":      {bearer(newKey(), "RS256", nil), "verification error"},
		"unsigned":         {bearer(key, "none", nil), "RS256"},
		"ES256":            {bearer(key, "ES256", nil), "RS256"},
		"expired":          {bearer(key, "RS256", claims{"exp": time.Now().Add(-time.Minute).Unix()}), "expired"},
		"another audience": {bearer(key, "RS256", claims{"aud": "https://other.example.com/"}), "audience"},
		"another issuer":   {bearer(key, "RS256", claims{"iss": "https://example.com"}), "issuer"},
		"another account":  {bearer(key, "RS256", claims{"email": "other@example.com"}), "other@example.com"},
		"no email":         {bearer(key, "RS256", claims{"email": nil}), "the token is for"},
		"unverified":       {bearer(key, "RS256", claims{"email_verified": false}), "not verified"},
	} {
		var log strings.Builder
		called := false
		h, err := oidc.Require(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { called = true }), audience, email,
			&oidc.Options{Client: &http.Client{Transport: keyServer{key}}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		if err != nil {
			t.Fatal(err)
		}
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header.Set("Authorization", tc.header)
		h.ServeHTTP(w, r)
		if called != (tc.refusal == "") || called == (w.Code == 401) || !strings.Contains(log.String(), tc.refusal) || strings.Contains(log.String(), "eyJ") {
			t.Errorf("%s: called %t, status %d, log %q", name, called, w.Code, &log)
		}
	}

	for _, pair := range [][2]string{{"", email}, {audience, ""}} {
		if _, err := oidc.Require(nil, pair[0], pair[1], nil); err == nil {
			t.Errorf("%q was accepted", pair)
		}
	}
}
