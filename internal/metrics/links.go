package metrics

import "github.com/prometheus/client_golang/prometheus"

// Dial is how a sidecar's attempt to open a link ended.
type Dial int

// The outcomes of a dial.
const (
	DialAccepted Dial = iota
	// DialUnauthenticated means that the token proved no pod.
	DialUnauthenticated
	// DialLimited means that the dial was past a limit.
	DialLimited
	// DialReviewFailed means that the API server gave no verdict on the token.
	DialReviewFailed
)

var (
	dialNames = [...]string{DialAccepted: "accepted", DialUnauthenticated: "unauthenticated", DialLimited: "limited", DialReviewFailed: "review_failed"}
	dials     = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "link_dials_total", Help: "Attempts of sidecars to open a link.",
	}, []string{"outcome"})
	linksDesc = prometheus.NewDesc(prefix+"links", "Open links to sidecars.", nil, nil)
)

// Dialed records an attempt to open a link.
func Dialed(outcome Dial) { dials.WithLabelValues(dialNames[outcome]).Inc() }
