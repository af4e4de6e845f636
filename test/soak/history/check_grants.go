package history

import "time"

// answerLost is the reason that a connection must give for the one way in which a grant may be lost.
const answerLost = "AnswerLost"

// transit is the longest that a busy machine may take to show a provider a request that a manager has sent.
const transit = 5 * time.Second

// grants follows each refresh token that is spent, and its answer.
type grants struct {
	spent  map[string]Refresh
	stored map[string]bool
	// forgiven has the tokens that were sent again because their answer was lost.
	forgiven map[string]bool
	// missing has the token in such an answer, until it is stored after all or the grant ends.
	missing map[Grant]string
	// deadUntil is when the last of those came about.
	deadUntil     map[Grant]time.Duration
	interruptedAt time.Duration
}

func newGrants() grants {
	return grants{
		spent: map[string]Refresh{}, stored: map[string]bool{},
		forgiven: map[string]bool{}, missing: map[Grant]string{}, deadUntil: map[Grant]time.Duration{},
	}
}

// deadSince reports whether the grant has been dead at any time since then.
func (g grants) deadSince(grant Grant, then time.Duration) bool {
	until, died := g.deadUntil[grant]
	return g.missing[grant] != "" || died && until > then
}

// lost reports whether a fault kept the answer to a refresh from being stored. An interruption counts only if the
// refresh may have been sent before it.
func (g grants) lost(first Refresh) bool {
	return !g.stored[first.Issued] && (first.Dropped || g.interruptedAt > max(0, first.Arrived-transit))
}

func (c *Checker) refresh(refresh Refresh) {
	g := c.grants
	first, replayed := g.spent[refresh.Presented]
	switch {
	case replayed && g.lost(first):
		if !g.forgiven[refresh.Presented] {
			g.forgiven[refresh.Presented], g.missing[refresh.Grant] = true, first.Issued
		}
	case replayed:
		c.report(Violation{Kind: RefreshReplayed, Grant: refresh.Grant},
			"the refresh token %s was sent again, though no fault had lost its answer", refresh.Presented)
	case refresh.Issued != "":
		g.spent[refresh.Presented] = refresh
		c.tally[Refreshes]++
	}
}

func (c *Checker) stored(token string) {
	c.grants.stored[token] = true
	for grant, missing := range c.grants.missing {
		if missing == token {
			c.revive(grant)
		}
	}
}

func (c *Checker) revive(grant Grant) {
	delete(c.grants.missing, grant)
	c.grants.deadUntil[grant] = c.now
}

func (c *Checker) grantEnded(ended GrantEnded) {
	c.revive(ended.Grant)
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
