package grants

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

const (
	// hourlyPolls leaves a quarter of GitHub's 2,000 token requests an hour for refreshes.
	hourlyPolls = 1500
	// expectedFlows each have a share of the budget kept for them, so that those already open cannot use it up.
	expectedFlows = 20
	// While more than plenty are spare, every flow polls at its interval.
	plenty = 1200
)

// polls shares each App's budget of token requests among its device flows.
//
// Every open flow has one poll set aside for its last moment, so that no answer is missed. The others are shared equally,
// and each flow spreads its share over its life in growing steps, since most people answer soon.
type polls struct {
	mu   sync.Mutex
	apps map[string]*app
}

type app struct {
	// sent has the times of the last hour's polls, oldest first.
	sent []time.Time
	// flows are by their connection's name.
	flows map[string]*flow
	// spent counts the polls of those flows.
	spent                int
	pausedUntil, sweptAt time.Time
}

type flow struct {
	startedAt, endsAt time.Time
	// polledAt is at first when the flow was seen, since another leader may just have polled it.
	polledAt time.Time
	interval time.Duration
	spent    int
}

// with calls use under the lock, with what is out of date removed.
func (p *polls) with(name string, now time.Time, use func(*app)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.apps == nil {
		p.apps = map[string]*app{}
	}
	if p.apps[name] == nil {
		p.apps[name] = &app{flows: map[string]*flow{}}
	}
	a := p.apps[name]
	old, _ := slices.BinarySearchFunc(a.sent, now.Add(-time.Hour), time.Time.Compare)
	a.sent = a.sent[old:]
	// A flow whose Secret someone else deleted is never closed.
	if now.Sub(a.sweptAt) > time.Minute {
		a.sweptAt = now
		for name, f := range a.flows {
			if now.Sub(latest(f.endsAt, f.polledAt.Add(f.interval))) > time.Minute {
				a.drop(name)
			}
		}
	}
	use(a)
}

func (a *app) drop(name string) {
	if f := a.flows[name]; f != nil {
		a.spent -= f.spent
		delete(a.flows, name)
	}
}

func (a *app) spare() int { return hourlyPolls - len(a.sent) - len(a.flows) }

// hasRoom reports whether one more flow could be polled at least once.
func (p *polls) hasRoom(name string, now time.Time) (room bool) {
	p.with(name, now, func(a *app) { room = a.spare() > 0 })
	return room
}

// take returns how long the flow must wait for its next poll. If that is zero, the poll is counted.
func (p *polls) take(device Authorization, now time.Time) (wait time.Duration) {
	p.with(device.app(), now, func(a *app) {
		f := a.flows[device.Owner.Name]
		if f == nil || !f.startedAt.Equal(device.StartedAt) {
			a.drop(device.Owner.Name)
			f = &flow{startedAt: device.StartedAt, endsAt: device.ExpiresAt, polledAt: now}
			a.flows[device.Owner.Name] = f
		}
		f.interval = device.Interval
		if wait = max(a.due(f).Sub(now), 0); wait == 0 {
			a.sent, f.polledAt = append(a.sent, now), now
			a.spent, f.spent = a.spent+1, f.spent+1
		}
	})
	return wait
}

// step is the time from a flow's last poll to its next, were there no interval.
func (a *app) step(f *flow) time.Duration {
	age, life := max(f.polledAt.Sub(f.startedAt), f.interval), f.endsAt.Sub(f.startedAt)
	left := float64(a.spare()+a.spent)/float64(len(a.flows)+expectedFlows) - float64(f.spent)
	switch {
	case a.spare() > plenty:
		return 0
	case a.spare() <= expectedFlows || left <= 0:
		return life
	}
	return scale(age, math.Pow(float64(life)/float64(age), 1/(left+1))-1)
}

func (a *app) due(f *flow) time.Time {
	due := f.polledAt.Add(max(a.step(f), f.interval))
	// A poll just before the last one would hold that one up.
	if !due.Add(f.interval).Before(f.endsAt) {
		due = f.endsAt
	}
	if a.pausedUntil.After(due) {
		due = binding.Earliest(a.pausedUntil, f.endsAt)
	}
	return latest(due, f.polledAt.Add(f.interval))
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// answered restarts the flow's interval, which the server counts from when it saw the poll. retryAfter stops all polls.
func (p *polls) answered(device Authorization, now time.Time, retryAfter time.Duration) {
	p.with(device.app(), now, func(a *app) {
		if f := a.flows[device.Owner.Name]; f != nil {
			f.polledAt = now
		}
		if retryAfter > 0 {
			a.pausedUntil = now.Add(retryAfter)
		}
	})
}

// close gives the flow's share to the others.
func (p *polls) close(device Authorization, now time.Time) {
	p.with(device.app(), now, func(a *app) {
		if f := a.flows[device.Owner.Name]; f != nil && f.startedAt.Equal(device.StartedAt) {
			a.drop(device.Owner.Name)
		}
	})
}
