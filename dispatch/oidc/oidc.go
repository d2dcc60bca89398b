// Package oidc admits only the requests that a push subscription signed.
//
// A Cloud Run service that requires authentication does not need it: Cloud Run
// has checked the token, and may have removed its signature.
package oidc

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"google.golang.org/api/idtoken"
	"google.golang.org/api/option"
)

// Options adjusts [Require]. A nil *Options means the defaults.
type Options struct {
	// Client fetches Google's public keys, which needs no credentials.
	Client *http.Client
	// Logger gets the reason for each refusal, and never a token. Nil means
	// [slog.Default].
	Logger *slog.Logger
}

// Require returns a handler that calls next only for a request whose bearer
// token Google signed for the service account email, with the given audience,
// and has not expired. It answers others with 401, which is a nack, and does
// not read their bodies.
//
// The audience is the push endpoint's URL, unless the subscription sets another.
func Require(next http.Handler, audience, email string, opts *Options) (http.Handler, error) {
	// Anyone can have Google sign a token for any audience, and the library
	// skips an audience that is empty.
	if audience == "" || email == "" {
		return nil, errors.New("oidc: both the audience and the service account's email are required")
	}
	opts = cmp.Or(opts, new(Options))
	logger := cmp.Or(opts.Logger, slog.Default())
	validator, err := idtoken.NewValidator(context.Background(), option.WithHTTPClient(cmp.Or(opts.Client, &http.Client{Timeout: 10 * time.Second})))
	if err != nil {
		return nil, fmt.Errorf("oidc: %w", err)
	}
	v := verifier{validator, audience, email}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := v.verify(r); err != nil {
			logger.WarnContext(r.Context(), "request refused", "error", fmt.Sprintf("%.300s", err))
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "a valid push token is required", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}), nil
}

type verifier struct {
	validator       *idtoken.Validator
	audience, email string
}

func (v verifier) verify(r *http.Request) error {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return errors.New("no bearer token: give the subscription a push service account")
	}
	// The library would also take the ES256 tokens of Identity-Aware Proxy.
	if algorithm(token) != "RS256" {
		return errors.New("the token is not a JWT signed with RS256")
	}
	// This checks the signature, the expiry and the audience, and nothing else.
	payload, err := v.validator.Validate(r.Context(), token, v.audience)
	if err != nil {
		return err
	}
	email, _ := payload.Claims["email"].(string)
	verified, _ := payload.Claims["email_verified"].(bool)
	switch {
	case strings.TrimPrefix(payload.Issuer, "https://") != "accounts.google.com":
		return fmt.Errorf("the token's issuer is %q, not accounts.google.com", payload.Issuer)
	case email != v.email:
		return fmt.Errorf("the token is for %q, not %q", email, v.email)
	case !verified:
		return errors.New("the token's email is not verified")
	}
	return nil
}

// algorithm is empty if the token's header cannot be read.
func algorithm(token string) string {
	encoded, _, _ := strings.Cut(token, ".")
	var header struct {
		Algorithm string `json:"alg"`
	}
	if text, err := base64.RawURLEncoding.DecodeString(encoded); err != nil || json.Unmarshal(text, &header) != nil {
		return ""
	}
	return header.Algorithm
}
