package controllers

import (
	"maps"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// inheritance is what a sidecar still holds from an earlier leader. A new leader's cache is empty, and to fill it for a whole
// fleet at once would use up the providers' limits. So such a surface goes as pending, the sidecar keeps its token, and the
// mint comes when it would have anyway. Only the sidecar decides what it keeps, so this can change no identity.
type inheritance struct {
	// presumed says that the status was Ready, and that the sidecar has yet to say what it holds.
	presumed bool
	kept     map[binding.SurfaceID]binding.Credential
}

// covers reports whether the sidecar needs no token for the key yet, and until when. Zero means until it has answered.
func (i *inheritance) covers(key binding.Fingerprint, maxAge time.Duration, now time.Time) (until time.Time, covered bool) {
	for _, credential := range i.kept {
		if credential.Key == key {
			for _, token := range credential.Tokens {
				until = binding.Earliest(until, token.RotatesAt(maxAge))
			}
			return until, now.Before(until)
		}
	}
	return time.Time{}, i.presumed
}

// learn takes in the sidecar's answer, and reports whether less is covered than before. Nothing is ever added after the
// first answer: a token that is kept later is one that this leader is replacing.
func (i *inheritance) learn(receipt binding.Receipt) (shrunk bool) {
	answered := receipt.Delivery == binding.Acknowledged || receipt.Delivery == binding.Refused
	switch {
	case receipt.Doubted:
		shrunk = i.presumed || len(i.kept) > 0
		*i = inheritance{}
	case answered && i.presumed:
		*i, shrunk = inheritance{kept: maps.Clone(receipt.Kept)}, true
	case answered:
		before := len(i.kept)
		maps.DeleteFunc(i.kept, func(id binding.SurfaceID, _ binding.Credential) bool { return len(receipt.Kept[id].Tokens) == 0 })
		shrunk = len(i.kept) < before
	}
	return shrunk
}
