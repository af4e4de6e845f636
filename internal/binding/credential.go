package binding

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// State says whom a surface acts as.
type State string

// The states of a surface. Pending never reaches a status: it ends within the bind timeout.
const (
	Pending   State = "Pending"
	User      State = "User"
	Bot       State = "Bot"
	LoggedOut State = "LoggedOut"
)

// Reason says why a surface does not act as the actor.
type Reason string

// The reasons, as the status shows them.
const (
	NoActor               Reason = "NoActor"
	Denied                Reason = "Denied"
	NotConnected          Reason = "NotConnected"
	GrantRevoked          Reason = "GrantRevoked"
	GrantInvalid          Reason = "GrantInvalid"
	AccountMismatch       Reason = "AccountMismatch"
	DuplicateConnection   Reason = "DuplicateConnection"
	AccessRefused         Reason = "AccessRefused"
	ProviderUnavailable   Reason = "ProviderUnavailable"
	ProviderNotFound      Reason = "ProviderNotFound"
	ProviderMisconfigured Reason = "ProviderMisconfigured"
	ProfileNotFound       Reason = "ProfileNotFound"
	NamespaceNotSelected  Reason = "NamespaceNotSelected"
	IdentityNotFound      Reason = "IdentityNotFound"
	PodFinished           Reason = "PodFinished"
)

// Failure is an error that carries its reason. Its message names the cause and the next step, and holds no token.
type Failure struct {
	Reason  Reason
	Message string
	// RetryAfter is how long the provider asked to be left alone.
	RetryAfter time.Duration
}

func (f *Failure) Error() string { return f.Message }

// Failf returns a Failure.
func Failf(reason Reason, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// FailureOf returns the Failure in err. An error that names no reason is taken as a passing one, which neither ends a
// grant nor calls in the bot.
func FailureOf(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Reason: ProviderUnavailable, Message: err.Error()}
}

// Account is who a credential is at GitHub. The name is as GitHub gave it, and may hold any character.
type Account struct {
	Login string
	Name  string
	Email string
}

// Credential is what one surface acts with.
type Credential struct {
	State State
	// Reason and Message explain any state but User. With Pending they are set only for the bot.
	Reason  Reason
	Message string
	// Key names the actor, grant and access that the tokens are for. It outlives a rotation, and nothing else.
	Key     Fingerprint
	Account Account
	// Tokens holds one token, or for GitHub one for each owner with the default first.
	Tokens []AccessToken
}

// LoggedOutBy returns the credential of a surface that the failure leaves logged out.
func LoggedOutBy(failure *Failure) Credential {
	return Credential{State: LoggedOut, Reason: failure.Reason, Message: failure.Message}
}

// Usable reports whether requests can be sent with the credential.
func (c Credential) Usable(now time.Time) bool {
	return len(c.Tokens) > 0 && !slices.ContainsFunc(c.Tokens, func(t AccessToken) bool { return t.Expired(now) })
}

// TokenFor picks the token for a GitHub owner, or else the default. The credential must have a token.
func (c Credential) TokenFor(owner string) AccessToken {
	return c.Tokens[max(0, slices.IndexFunc(c.Tokens, func(t AccessToken) bool { return strings.EqualFold(t.Owner, owner) }))]
}

// Lifetime returns the oldest issue and the first expiry among the tokens. Either is zero if there is none.
func (c Credential) Lifetime() (issued, expires time.Time) {
	for _, token := range c.Tokens {
		issued, expires = Earliest(issued, token.IssuedAt), Earliest(expires, token.ExpiresAt)
	}
	return issued, expires
}

// Earliest returns the earlier of two times, where zero stands for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// awaitsToken reports whether a token is on its way, or is held up by a passing failure.
func (c Credential) awaitsToken() bool {
	return c.State == Pending || c.State == LoggedOut && c.Reason == ProviderUnavailable
}
