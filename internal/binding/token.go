package binding

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unique"
)

const redacted = "[redacted]"

// Token is a secret. It prints, logs and marshals as "[redacted]", so a leak takes a call to Reveal.
type Token struct {
	// A handle compares by value, yet shows only an address to code that prints unexported fields by reflection.
	value unique.Handle[string]
}

// NewToken wraps a secret. The empty string gives the zero Token.
func NewToken(secret string) Token {
	if secret == "" {
		return Token{}
	}
	return Token{unique.Make(secret)}
}

// IsZero reports whether there is no secret.
func (t Token) IsZero() bool { return t == Token{} }

// Reveal returns the secret itself.
func (t Token) Reveal() string {
	if t.IsZero() {
		return ""
	}
	return t.value.Value()
}

// Format implements fmt.Formatter, for every verb.
func (Token) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, redacted) }

// MarshalText implements encoding.TextMarshaler, which JSON and YAML encoders use.
func (Token) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// Fingerprint names a token, or a list of values, without revealing it.
type Fingerprint string

// Fingerprint names the token.
func (t Token) Fingerprint() Fingerprint { return FingerprintOf(t.Reveal()) }

// FingerprintOf names a list of values. Different lists never share a name, wherever they are split.
func FingerprintOf(values ...string) Fingerprint {
	text := make([]byte, 0, 512)
	for _, value := range values {
		text = append(append(strconv.AppendInt(text, int64(len(value)), 10), ':'), value...)
	}
	sum := sha256.Sum256(text)
	return Fingerprint(hex.EncodeToString(sum[:16]))
}

// Redact removes the tokens from a text that another party wrote, such as a provider's error.
func Redact(text string, tokens ...Token) string {
	for _, token := range tokens {
		if !token.IsZero() {
			text = strings.ReplaceAll(text, token.Reveal(), redacted)
		}
	}
	return text
}

// SettlingTime is how long after its issue a provider may still refuse a good token. GitHub does so for a few seconds.
const SettlingTime = 10 * time.Second

// AccessToken is a token and its lifetime. The times are on the clock of the process that holds it.
type AccessToken struct {
	// Owner is the GitHub user or organization that the token is narrowed to, if any.
	Owner    string
	Token    Token
	IssuedAt time.Time
	// ExpiresAt is zero for a token that does not expire.
	ExpiresAt time.Time
}

// Expired reports whether the token's life is over.
func (t AccessToken) Expired(now time.Time) bool {
	return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt)
}

// Settling reports whether the token is so new that a refusal says nothing about it.
func (t AccessToken) Settling(now time.Time) bool { return now.Before(t.IssuedAt.Add(SettlingTime)) }

// RotatesAt is when the token is due to be replaced: at half its life or at maxAge, whichever is first.
func (t AccessToken) RotatesAt(maxAge time.Duration) time.Time {
	if !t.ExpiresAt.IsZero() {
		maxAge = min(maxAge, t.ExpiresAt.Sub(t.IssuedAt)/2)
	}
	return t.IssuedAt.Add(maxAge)
}

// Issued returns a new token with its lifetime cut to whole seconds, which is all that a status or a Secret keeps.
func Issued(token Token, at, expires time.Time) AccessToken {
	return AccessToken{Token: token, IssuedAt: at.Truncate(time.Second), ExpiresAt: expires.Truncate(time.Second)}
}
