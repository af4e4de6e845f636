package history

import (
	"math"
	"time"
)

// answerLost is the reason that a connection must give for the one way in which a grant may be lost.
const answerLost = "AnswerLost"

// grants follows each refresh token from its issue until it is spent.
type grants struct {
	issuedAt map[string]time.Duration
	spent    map[string]Refresh
	stored   map[string]bool
	// forgiven has the tokens that were sent again because their answer was lost.
	forgiven map[string]bool
	// deadUntil is when the person connected again after such a loss.
	deadUntil     map[Grant]time.Duration
	interruptedAt time.Duration
}

func newGrants() grants {
	return grants{
		issuedAt: map[string]time.Duration{}, spent: map[string]Refresh{}, stored: map[string]bool{},
		forgiven: map[string]bool{}, deadUntil: map[Grant]time.Duration{},
	}
}

// deadSince reports whether the grant has been dead at any time since then.
func (g grants) deadSince(grant Grant, then time.Duration) bool {
	until, died := g.deadUntil[grant]
	return died && until > then
}

// lost reports whether a fault kept the answer to a refresh from being stored.
func (g grants) lost(first Refresh) bool {
	return !g.stored[first.Issued] && (first.Dropped || g.interruptedAt > g.issuedAt[first.Presented])
}

func (c *Checker) refresh(refresh Refresh) {
	g := c.grants
	first, replayed := g.spent[refresh.Presented]
	switch {
	case replayed && g.lost(first):
		if !g.forgiven[refresh.Presented] {
			g.forgiven[refresh.Presented], g.deadUntil[refresh.Grant] = true, math.MaxInt64
		}
	case replayed:
		c.report(Violation{Kind: RefreshReplayed, Grant: refresh.Grant},
			"the refresh token %s was sent again, though no fault had lost its answer", refresh.Presented)
	case refresh.Issued != "":
		g.spent[refresh.Presented], g.issuedAt[refresh.Issued] = refresh, c.now
		c.tally[Refreshes]++
	}
}

func (c *Checker) grantEnded(ended GrantEnded) {
	c.grants.deadUntil[ended.Grant] = c.now
	violation := Violation{Kind: GrantLost, Grant: ended.Grant}
	switch {
	case !c.grants.forgiven[ended.Token]:
		c.report(violation, "the grant ended as %s, though no fault had lost an answer to its token %s", ended.Reason, ended.Token)
	case ended.Reason != answerLost:
		c.report(violation, "an answer was lost, and the connection says %s", ended.Reason)
	default:
		c.tally[LostAnswers]++
	}
}
