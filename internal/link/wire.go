package link

import (
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/link/linkpb"
)

func encodePush(number uint64, b binding.Binding, now time.Time) *linkpb.Push {
	push := &linkpb.Push{
		Number: number, ObjectUid: b.ObjectUID, Generation: b.Generation, Actor: b.Actor, Turn: b.Turn,
		OfflineGraceMs: b.OfflineGrace.Milliseconds(), Withheld: encodeFailure(b.Withheld),
	}
	if agent := b.Agent; agent != nil {
		push.Agent = &linkpb.Agent{
			Type: agent.Type, Port: agent.Port, Token: agent.Token.Reveal(),
			Failure: encodeFailure(agent.Failure), PatienceMs: agent.Patience.Milliseconds(),
		}
	}
	if b.GitHub != nil {
		site := b.GitHub.Site
		push.Github = &linkpb.GitHub{
			Web: site.Web, Api: site.API, Graphql: site.GraphQL, Uploads: site.Uploads,
			Credential: encodeCredential(b.GitHub.Credential, now),
		}
	}
	for _, server := range b.MCP {
		encoded := &linkpb.MCPServer{Name: server.Name, Url: server.URL, Credential: encodeCredential(server.Credential, now)}
		for _, header := range server.Headers {
			encoded.Headers = append(encoded.Headers, &linkpb.Header{Name: header.Name, Value: header.Value})
		}
		push.Mcp = append(push.Mcp, encoded)
	}
	return push
}

func decodePush(push *linkpb.Push, now time.Time) binding.Binding {
	b := binding.Binding{
		ObjectUID: push.GetObjectUid(), Generation: push.GetGeneration(), Actor: push.GetActor(), Turn: push.GetTurn(),
		OfflineGrace: milliseconds(push.GetOfflineGraceMs()), Withheld: decodeFailure(push.GetWithheld()),
	}
	if agent := push.GetAgent(); agent != nil {
		b.Agent = &binding.Agent{
			Type: agent.GetType(), Port: agent.GetPort(), Token: binding.NewToken(agent.GetToken()),
			Failure: decodeFailure(agent.GetFailure()), Patience: milliseconds(agent.GetPatienceMs()),
		}
	}
	if github := push.GetGithub(); github != nil {
		b.GitHub = &binding.GitHub{
			Site:       binding.Site{Web: github.GetWeb(), API: github.GetApi(), GraphQL: github.GetGraphql(), Uploads: github.GetUploads()},
			Credential: decodeCredential(github.GetCredential(), now),
		}
	}
	for _, server := range push.GetMcp() {
		decoded := binding.MCPServer{Name: server.GetName(), URL: server.GetUrl(), Credential: decodeCredential(server.GetCredential(), now)}
		for _, header := range server.GetHeaders() {
			decoded.Headers = append(decoded.Headers, binding.Header{Name: header.GetName(), Value: header.GetValue()})
		}
		b.MCP = append(b.MCP, decoded)
	}
	return b
}

func encodeFailure(failure *binding.Failure) *linkpb.Failure {
	if failure == nil {
		return nil
	}
	return &linkpb.Failure{Reason: string(failure.Reason), Message: failure.Message}
}

func decodeFailure(failure *linkpb.Failure) *binding.Failure {
	if failure == nil {
		return nil
	}
	return &binding.Failure{Reason: binding.Reason(failure.GetReason()), Message: failure.GetMessage()}
}

func encodeCredential(c binding.Credential, now time.Time) *linkpb.Credential {
	encoded := &linkpb.Credential{
		State: string(c.State), Reason: string(c.Reason), Message: c.Message, Key: string(c.Key),
		Login: c.Account.Login, Name: c.Account.Name, Email: c.Account.Email,
	}
	for _, token := range c.Tokens {
		wire := &linkpb.AccessToken{Owner: token.Owner, Token: token.Token.Reveal(), AgeMs: now.Sub(token.IssuedAt).Milliseconds()}
		if !token.ExpiresAt.IsZero() {
			wire.RemainingMs = new(token.ExpiresAt.Sub(now).Milliseconds())
		}
		encoded.Tokens = append(encoded.Tokens, wire)
	}
	return encoded
}

func decodeCredential(c *linkpb.Credential, now time.Time) binding.Credential {
	decoded := binding.Credential{
		State: binding.State(c.GetState()), Reason: binding.Reason(c.GetReason()), Message: c.GetMessage(),
		Key:     binding.Fingerprint(c.GetKey()),
		Account: binding.Account{Login: c.GetLogin(), Name: c.GetName(), Email: c.GetEmail()},
	}
	for _, wire := range c.GetTokens() {
		token := binding.AccessToken{
			Owner: wire.GetOwner(), Token: binding.NewToken(wire.GetToken()), IssuedAt: now.Add(-milliseconds(wire.GetAgeMs())),
		}
		if wire.RemainingMs != nil {
			token.ExpiresAt = now.Add(milliseconds(wire.GetRemainingMs()))
		}
		decoded.Tokens = append(decoded.Tokens, token)
	}
	return decoded
}

func milliseconds(count int64) time.Duration { return time.Duration(count) * time.Millisecond }
