package history

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// histories has, by its name, a history and the violation in it, if there is one.
type histories map[string]struct {
	events []Event
	want   Kind
}

func (all histories) check(t *testing.T) {
	t.Parallel()
	for name, history := range all {
		var want []Kind
		if history.want != "" {
			want = []Kind{history.want}
		}
		assert.Equal(t, want, kindsOf(play(history.events...).Violations()), name)
	}
}

func TestARequestGoesOutOnlyAsAnActorInForce(t *testing.T) {
	unauthorized := func(as string, began float64) Event {
		return seen(Request{As: as, Began: second(began), Call: 7, Refused: true})
	}
	again := func(as string, began float64) Event { return seen(Request{As: as, Began: second(began), Call: 7}) }
	histories{
		"as the confirmed actor":                      {afterSwitch(request("bob", 4.5)), ""},
		"with no token":                               {afterSwitch(request("", 4.5)), ""},
		"as the previous actor":                       {afterSwitch(request("alice", 4.5)), WrongPerson},
		"begun before the confirmation":               {afterSwitch(request("alice", 3.5)), ""},
		"as an actor patched in later":                {afterSwitch(patch("alice"), request("alice", 4.5)), ""},
		"before that actor is patched in":             {afterSwitch(request("alice", 4.5), patch("alice")), WrongPerson},
		"as an overtaken, unconfirmed one":            {[]Event{patch("alice"), patch("bob"), confirm("bob"), request("alice", 3.5)}, WrongPerson},
		"ended after the confirmation":                {afterSwitch(seen(Request{As: "alice", Began: second(2.5), LastByte: second(4.5)})), WrongPerson},
		"cut off by the switch":                       {afterSwitch(seen(Request{As: "alice", Began: second(2.5), Cut: true})), ""},
		"retried as the same actor":                   {afterSwitch(unauthorized("bob", 4.5), again("bob", 4.5)), ""},
		"retried as the next actor":                   {afterSwitch(unauthorized("bob", 4.5), patch("alice"), again("alice", 4.5)), RetryChangedActor},
		"retried after the confirmation":              {afterSwitch(unauthorized("alice", 2.5), again("alice", 2.5)), WrongPerson},
		"as the bot, for the unconnected":             {afterSwitch(patch("dave"), confirm("dave"), request(Bot, 6.5)), ""},
		"as the bot, for the connected":               {afterSwitch(request(Bot, 4.5)), WrongPerson},
		"as the bot, for the denied":                  {afterSwitch(patch("mallory"), confirm("mallory"), request(Bot, 6.5)), WrongPerson},
		"as the bot, for nobody":                      {afterSwitch(patch(""), confirm(""), request(Bot, 6.5)), WrongPerson},
		"as the denied":                               {afterSwitch(patch("mallory"), confirm("mallory"), request("mallory", 6.5)), WrongPerson},
		"as the bot, while a grant is lost":           {afterSwitch(patch("alice"), dropped, refresh("r1", ""), request(Bot, 5.5)), ""},
		"as the bot, just after the answer turned up": {afterSwitch(patch("alice"), dropped, refresh("r1", ""), confirm("alice"), tick(200), storedR2, request(Bot, 200)), ""},
		"as the bot, long after the answer turned up": {
			afterSwitch(patch("alice"), dropped, refresh("r1", ""), storedR2, confirm("alice"), tick(200), request(Bot, 200)), WrongPerson,
		},
		"as the bot, long after connecting again": {
			afterSwitch(patch("alice"), dropped, refresh("r1", ""), ended("r1", "AnswerLost"), confirm("alice"), tick(200), request(Bot, 200)), WrongPerson,
		},
	}.check(t)
}

func TestAConfirmationMustBeTrue(t *testing.T) {
	blank := status(Confirmation{Actor: "bob", Turn: "t"})
	histories{
		"with no patch":                 {[]Event{confirm("bob")}, FalseConfirmation},
		"of another actor":              {[]Event{patch("bob"), confirm("alice")}, FalseConfirmation},
		"of a turn that is not held":    {[]Event{patch("bob"), status(Confirmation{Actor: "bob", Turn: "t2", HeldActor: "bob", HeldTurn: "t1"})}, FalseConfirmation},
		"with a blank sidecar":          {[]Event{faultBegan, faultEnded, patch("bob"), blank}, FalseConfirmation},
		"blank in some other fault":     {[]Event{patch("bob"), faultBegan, blank}, FalseConfirmation},
		"blank as another pod is wiped": {[]Event{patch("bob"), wipe("other", false), blank}, FalseConfirmation},
		"wiped before the patch":        {[]Event{wipe("sb", false), wipe("sb", true), patch("bob"), blank}, FalseConfirmation},
		"wiped since the patch":         {[]Event{wipe("sb", false), patch("bob"), wipe("sb", true), blank}, ""},
		"still being wiped":             {[]Event{wipe("sb", false), wipe("sb", false), wipe("sb", true), patch("bob"), blank}, ""},
		"blank in a replaced pod":       {[]Event{{Replaced: &Replaced{Pod: "sb"}}, patch("bob"), blank}, ""},
		"with the actor's login":        {[]Event{patch("bob"), status(Confirmation{Actor: "bob", HeldActor: "bob", GitHub: "bob-gh", MCP: true})}, ""},
		"with another's login":          {[]Event{patch("bob"), status(Confirmation{Actor: "bob", HeldActor: "bob", GitHub: "alice-gh"})}, FalseConfirmation},
		"with the bot, if connected":    {[]Event{patch("bob"), status(Confirmation{Actor: "bob", HeldActor: "bob", GitHub: "app[bot]"})}, FalseConfirmation},
		"with the bot, if not":          {[]Event{patch("dave"), status(Confirmation{Actor: "dave", HeldActor: "dave", GitHub: "app[bot]"})}, ""},
		"with MCP, and no grant":        {[]Event{patch("dave"), status(Confirmation{Actor: "dave", HeldActor: "dave", MCP: true})}, FalseConfirmation},
	}.check(t)
}

func TestNoPodTakesOverAnotherPodsActor(t *testing.T) {
	replaced := Event{Replaced: &Replaced{Pod: "sb"}}
	successor := Event{Patch: &Patch{Pod: "next", Actor: "alice", By: Creation}}
	histories{
		"a new pod as its creator":        {[]Event{named("bob", Creation), confirm("bob"), request("bob", 0)}, ""},
		"a new pod as nobody":             {[]Event{named("bob", Creation), confirm("")}, ""},
		"a new pod confirmed as another":  {[]Event{named("bob", Creation), confirm("alice")}, Inherited},
		"a new pod that acts as another":  {[]Event{named("bob", Creation), request("alice", 0)}, Inherited},
		"a deleted object as its creator": {[]Event{named("bob", Creation), confirm("bob"), named("", Deletion), confirm("bob")}, Inherited},
		"an old pod as its last actor":    {afterSwitch(replaced, successor, request("bob", 6.5)), ""},
		"an old pod as its successor's":   {afterSwitch(replaced, successor, request("alice", 6.5)), Stranger},
	}.check(t)
}

func TestASwitchMustSettleOnceTheFaultsStop(t *testing.T) {
	histories{
		"confirmed":               {afterSwitch(tick(500)), ""},
		"never confirmed":         {[]Event{patch("bob"), tick(102), tick(103)}, Unsettled},
		"only ever patched again": {[]Event{patch("bob"), tick(90), patch("bob"), tick(102)}, Unsettled},
		"during a fault":          {[]Event{patch("bob"), faultBegan, tick(500)}, ""},
		"soon after a fault":      {[]Event{patch("bob"), faultBegan, tick(500), faultEnded, tick(590)}, ""},
		"long after a fault":      {[]Event{patch("bob"), faultBegan, tick(500), faultEnded, tick(610)}, Unsettled},
		"in a pod that is gone":   {[]Event{patch("bob"), {Replaced: &Replaced{Pod: "sb"}}, tick(500)}, ""},
	}.check(t)
}

func TestAGrantIsLostOnlyWithItsAnswer(t *testing.T) {
	first, replay, lost := refresh("r1", "r2"), refresh("r1", ""), ended("r1", "AnswerLost")
	slow := refresh("r1", "r2")
	slow.Refresh.Arrived = second(60)
	histories{
		"one refresh after another":          {[]Event{first, storedR2, refresh("r2", "r3")}, ""},
		"a token sent twice":                 {[]Event{first, replay}, RefreshReplayed},
		"an answer that was dropped":         {[]Event{dropped, replay, lost}, ""},
		"a manager killed in a refresh":      {[]Event{first, killed, replay, lost}, ""},
		"killed with the answer stored":      {[]Event{first, storedR2, killed, replay}, RefreshReplayed},
		"killed long before the refresh":     {[]Event{refresh("r0", "r1"), killed, tick(60), first, replay}, RefreshReplayed},
		"the same, with an imported token":   {[]Event{killed, tick(60), first, replay}, RefreshReplayed},
		"killed with the request in transit": {[]Event{tick(60), killed, tick(64), first, replay, lost}, ""},
		"killed as the provider dawdles":     {[]Event{tick(60), killed, tick(90), slow, replay, lost}, ""},
		"a loss that the status hides":       {[]Event{dropped, replay, ended("r1", "GrantRevoked")}, GrantLost},
		"AnswerLost, with none lost":         {[]Event{first, storedR2, ended("r2", "AnswerLost")}, GrantLost},
	}.check(t)
}

func TestARunThatProvedNothingFails(t *testing.T) {
	t.Parallel()
	wanted := Tally{Switches: 2, Decisive: 1, RequestsBy(REST): 1, FaultsOf("link-cut"): 1}
	assert.Empty(t, play(afterSwitch(request("bob", 4.5), faultBegan, faultEnded)...).Finish(wanted))

	harmless := Event{Fault: &Fault{Kind: "link-cut", Ended: true}}
	for short, events := range map[Measure][]Event{
		Switches:             {named("bob", Creation), confirm("bob"), request("bob", 2.5), patch("bob"), confirm("bob"), faultBegan, faultEnded},
		Decisive:             afterSwitch(request("bob", 3.5), faultBegan, faultEnded),
		RequestsBy(REST):     afterSwitch(request("", 4.5), seen(Request{Route: Git, As: "bob", Began: second(4.5)}), faultBegan, faultEnded),
		FaultsOf("link-cut"): afterSwitch(request("bob", 4.5), faultBegan, harmless),
	} {
		violations := play(events...).Finish(wanted)
		require.Equal(t, []Kind{Unproven}, kindsOf(violations), short)
		assert.Contains(t, violations[0].Detail, short)
	}
}

func TestAViolationIsExplainedFromTheWrittenHistory(t *testing.T) {
	t.Parallel()
	var (
		written bytes.Buffer
		found   []Violation
	)
	recorder := NewRecorder(&written, rules, func(violation Violation) { found = append(found, violation) })
	for _, event := range append([]Event{faultBegan}, afterSwitch(Event{Patch: &Patch{Pod: "other"}}, request("alice", 3600))...) {
		recorder.Record(event)
	}
	recorder.Record(Event{Observed: &Violation{Kind: Leak, Detail: "100% secret"}})
	violations, err := recorder.Finish(nil)
	require.NoError(t, err)
	require.Equal(t, []Kind{WrongPerson, Leak}, kindsOf(violations))
	assert.Equal(t, violations, found)
	assert.Equal(t, "100% secret", violations[1].Detail)

	lines, err := Around(&written, violations[0], 2)
	require.NoError(t, err)
	require.Len(t, lines, 3)
	assert.Contains(t, lines[0], "link-cut")
	assert.Regexp(t, "Confirmation.*Actor:bob", lines[1])
	assert.Regexp(t, "Request.*As:alice", lines[2])
}
