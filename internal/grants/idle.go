package grants

import (
	"hash/crc32"
	"math"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

const (
	// assumedRefreshLife is for a server that does not say how long an unused refresh token lasts.
	assumedRefreshLife = 24 * time.Hour
	// catchUpTime is the longest over which a manager spreads the refreshes that fell due before it started.
	catchUpTime = time.Hour
)

// KeepAliveAt is when to refresh a grant that nobody uses, so that its refresh token does not lapse. It is zero for a
// grant that has none. Grants that were made together, or that are overdue when the manager starts, are spread out.
func (g Grant) KeepAliveAt(managerStart time.Time) time.Time {
	if !g.Refreshable() {
		return time.Time{}
	}
	issued, lapses := g.record.IssuedAt, g.record.RefreshExpiresAt
	life, catchUp := assumedRefreshLife, catchUpTime
	if !lapses.IsZero() {
		life, catchUp = lapses.Sub(issued), min(catchUp, lapses.Sub(managerStart)/2)
	}
	share := spread(g.ID())
	due := issued.Add(max(scale(life, 0.4+0.2*share), time.Second))
	if due.Before(managerStart) {
		return managerStart.Add(scale(catchUp, share))
	}
	return due
}

// spread maps names evenly to the range from 0 to 1.
func spread(name binding.Fingerprint) float64 {
	return float64(crc32.ChecksumIEEE([]byte(name))) / math.MaxUint32
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
