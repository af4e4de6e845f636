package controllers

import (
	"slices"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// inheritance is what a sidecar still holds from an earlier leader. A new leader's cache is empty, and to fill it for a whole
// fleet at once would use up the providers' limits. So such a surface goes as pending, the sidecar keeps its token, and the
// mint comes when it would have anyway. Only the sidecar decides what it keeps, so this can change no identity.
type inheritance struct {
	// presumed says that the status was Ready, and that the sidecar has yet to say what it holds.
	presumed bool
	items    []heirloom
}

// heirloom is one surface's credential, as its source stood when this leader first saw it.
type heirloom struct {
	surface       binding.SurfaceID
	key, revision binding.Fingerprint
	// tokens have only their times. There are none until the sidecar has answered.
	tokens []binding.AccessToken
}

// covers reports whether the surface needs no token yet, and until when. Zero means until the sidecar has answered.
func (i *inheritance) covers(surface binding.SurfaceID, source surfaces.Source, maxAge time.Duration, now time.Time) (until time.Time, covered bool) {
	at := slices.IndexFunc(i.items, func(h heirloom) bool { return h.surface == surface })
	if at < 0 {
		if i.presumed {
			i.items = append(i.items, heirloom{surface: surface, key: source.Key, revision: source.Revision})
		}
		return time.Time{}, i.presumed
	}
	h := i.items[at]
	for _, token := range h.tokens {
		until = binding.Earliest(until, token.RotatesAt(maxAge))
	}
	return until, h.key == source.Key && h.revision == source.Revision && (i.presumed || now.Before(until))
}

// learn takes in the sidecar's answer, and reports whether that changes what is covered. Nothing is added after the first
// answer: a token that is kept later is one that this leader is replacing.
func (i *inheritance) learn(receipt binding.Receipt) (changed bool) {
	if !receipt.Doubted && receipt.Delivery != binding.Acknowledged && receipt.Delivery != binding.Refused {
		return false
	}
	var kept []heirloom
	for _, h := range i.items {
		if credential := receipt.Kept[h.surface]; credential.Key == h.key && !receipt.Doubted {
			h.tokens = credential.Tokens
			kept = append(kept, h)
		}
	}
	changed = len(kept) < len(i.items) || i.presumed && len(kept) > 0
	*i = inheritance{items: kept}
	return changed
}
