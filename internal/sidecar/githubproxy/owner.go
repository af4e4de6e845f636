package githubproxy

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/budget"
)

const (
	// maxIDs is how many ids are remembered with their owner.
	maxIDs = 4096
	// maxScan is how much of an answer is searched for ids.
	maxScan = 256 << 10
	// scanStep is how much of maxBuffered an answer claims ahead of what has arrived.
	scanStep = 4 << 10
)

// owners picks among a credential's tokens. All of them are the same identity's, so a wrong pick costs a refusal from
// GitHub and nothing more. That is why patterns do here, and no GraphQL is parsed.
type owners struct {
	// byID holds the owner under whose token an id was last seen: a node id, or a path such as /repositories/42.
	byID *lru.Cache[string, string]
}

var (
	ownerInPath = regexp.MustCompile(`^/(?:repos|orgs|users|networks)/([^/]+)`)
	// GitHub pages and redirects by number.
	numberedPath = regexp.MustCompile(`/(?:repositories|organizations|user)/\d{1,20}\b`)
	idInAnswer   = regexp.MustCompile(`[iI]d":\s*"([\w=+/-]{1,128})"`)
	// member matches a string in JSON, or the first of a list, with its key. It copes with a body that is cut short.
	member        = regexp.MustCompile(`"(\w+)"\s*:\s*\[?\s*("(?:[^"\\]|\\.)*")`)
	argument      = regexp.MustCompile(`(\w+)\s*:\s*\[?\s*(?:"((?:[^"\\]|\\.)*)"|\$(\w+))`)
	ownerInSearch = regexp.MustCompile(`(?:^|[\s(])(?:repo|org|user|owner):"?([\w.-]+)`)
)

// pick returns the owner whose token the request needs, or "" for the default.
func (o owners) pick(credential binding.Credential, target target, body []byte) string {
	if len(credential.Tokens) < 2 {
		return ""
	}
	for _, owner := range o.candidates(target, body) {
		if token := credential.TokenFor(owner); owner != "" && strings.EqualFold(token.Owner, owner) {
			return token.Owner
		}
	}
	return ""
}

func (o owners) candidates(target target, body []byte) []string {
	switch target.kind {
	case kindLink:
		return nil
	case kindGit:
		owner, _, _ := strings.Cut(repositoryOf(target), "/")
		return []string{owner}
	case kindGraphQL:
		return o.inGraphQL(body)
	default:
		numbered, _ := o.byID.Get(numberedPath.FindString(target.path))
		return slices.Concat(captures(ownerInPath, target.path), captures(ownerInSearch, target.url.Query().Get("q")), []string{numbered})
	}
}

// inGraphQL returns the owners that a request names, and then those of the ids that it carries.
func (o owners) inGraphQL(body []byte) []string {
	var named, remembered []string
	for _, field := range fieldsOf(body) {
		switch name := strings.ToLower(field.name); {
		case strings.HasSuffix(name, "owner"), slices.Contains([]string{"login", "org", "organization", "repo"}, name):
			if owner, _, slash := strings.Cut(field.value, "/"); slash || name != "repo" {
				named = append(named, owner)
			}
		case strings.HasSuffix(name, "query"), name == "q", name == "search":
			named = append(named, captures(ownerInSearch, field.value)...)
		case strings.HasSuffix(name, "id"), strings.HasSuffix(name, "ids"):
			if owner, ok := o.byID.Get(field.value); ok {
				remembered = append(remembered, owner)
			}
		}
	}
	return append(named, remembered...)
}

type field struct{ name, value string }

// fieldsOf lists the string arguments in a GraphQL request's document, and then its string variables at any depth.
func fieldsOf(body []byte) []field {
	var arguments, variables []field
	var document string
	values := map[string]string{}
	for _, match := range member.FindAllSubmatch(body, maxIDs) {
		name, value := string(match[1]), ""
		if json.Unmarshal(match[2], &value) != nil {
			continue
		}
		if name == "query" && document == "" && strings.Contains(value, "{") {
			document = value
			continue
		}
		variables, values[name] = append(variables, field{name, value}), value
	}
	for _, match := range argument.FindAllStringSubmatch(document, maxIDs) {
		arguments = append(arguments, field{match[1], match[2] + values[match[3]]})
	}
	return append(arguments, variables...)
}

// learn remembers the ids in an answer to the owner's token, before the client can use one.
func (o owners) learn(owner string, response *http.Response, held *budget.Claim) error {
	if owner == "" {
		return nil
	}
	for _, path := range numberedPath.FindAllString(response.Header.Get("Link")+" "+response.Header.Get("Location"), -1) {
		o.byID.Add(strings.Clone(path), owner)
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		return nil
	}
	start, err := io.ReadAll(io.LimitReader(claiming{response.Body, held}, maxScan))
	response.Body = prepend(start, response.Body)
	for _, match := range idInAnswer.FindAllSubmatch(start, -1) {
		o.byID.Add(string(match[1]), owner)
	}
	return err
}

// claiming claims room for each byte that it reads, since few answers state their length. It ends where the room does.
type claiming struct {
	source io.Reader
	held   *budget.Claim
}

func (c claiming) Read(into []byte) (int, error) {
	before, step := c.held.Size(), min(len(into), scanStep)
	if !c.held.Resize(before + int64(step)) {
		return 0, io.EOF
	}
	n, err := c.source.Read(into[:step])
	c.held.Resize(before + int64(n))
	return n, err
}

func captures(pattern *regexp.Regexp, text string) []string {
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, maxIDs) {
		found = append(found, match[1])
	}
	return found
}
