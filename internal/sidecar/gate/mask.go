package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// mask is the forms in which a token was sent. Servers echo them: in headers, errors and LFS batch answers. Each is
// overwritten in place, so lengths and the syntax around it stay right.
type mask [][]byte

// maskOf covers a secret as it is, and as a URL or a JSON string may spell it. Padding tells nothing, and is often escaped.
func maskOf(secret string) mask {
	secret = strings.TrimRight(secret, "=")
	var m mask
	for _, form := range []string{secret, url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`)} {
		if form != "" && (m == nil || form != secret) {
			m = append(m, []byte(form))
		}
	}
	return m
}

func (m mask) apply(data []byte) {
	for _, secret := range m {
		for rest := data; ; {
			at := bytes.Index(rest, secret)
			if at < 0 {
				break
			}
			for i := range secret {
				rest[at+i] = 'x'
			}
			rest = rest[at+len(secret):]
		}
	}
}

func (m mask) text(text string) string {
	data := []byte(text)
	m.apply(data)
	return string(data)
}

// undecided returns the length of the longest end of data that could be the start of a secret.
func (m mask) undecided(data []byte) int {
	longest := 0
	for _, secret := range m {
		for length := min(len(secret)-1, len(data)); length > longest; length-- {
			if end := data[len(data)-length:]; end[0] == secret[0] && bytes.HasPrefix(secret, end) {
				longest = length
			}
		}
	}
	return longest
}

// cover masks a whole answer, and arranges for done to be called when its body is closed.
func (m mask) cover(request context.Context, original *http.Response, done func()) (*http.Response, error) {
	encoded := slices.ContainsFunc(original.Header.Values("Content-Encoding"), func(name string) bool { return name != "" && name != "identity" })
	if original.StatusCode == http.StatusSwitchingProtocols || encoded && original.Body != http.NoBody {
		_ = original.Body.Close()
		return nil, errors.New("the server answered in an encoding that was not asked for")
	}
	// No client of ours needs trailers. net/http puts them into the original, so a copy never gets them.
	response := new(*original)
	response.Trailer = nil
	// A cookie is a credential that would stay with the agent after the turn.
	response.Header.Del("Set-Cookie")
	for _, values := range response.Header {
		for i, value := range values {
			values[i] = m.text(value)
		}
	}
	response.Status = m.text(response.Status)
	response.Body = &maskedBody{mask: m, source: response.Body, length: response.ContentLength, request: request, done: done}
	return response, nil
}

// maskedBody holds back only bytes that could start a secret, so an event stream is not delayed.
type maskedBody struct {
	mask   mask
	source io.ReadCloser
	length int64
	// request ends before its connection is cut, and knows why.
	request context.Context
	done    func()

	buffer []byte
	// buffer[read:safe] may be handed out, and buffer[safe:] is held back.
	read, safe int
	err        error
}

func (b *maskedBody) Read(into []byte) (int, error) {
	for b.read == b.safe && b.err == nil && len(into) > 0 {
		b.fill(len(into))
	}
	n := copy(into, b.buffer[b.read:b.safe])
	b.read += n
	if b.read < b.safe {
		return n, nil
	}
	return n, b.err
}

func (b *maskedBody) fill(size int) {
	if b.length > 0 && b.length < int64(size) {
		size = int(b.length)
	}
	held := copy(b.buffer, b.buffer[b.safe:])
	b.buffer = slices.Grow(b.buffer[:held], size)
	n, err := b.source.Read(b.buffer[held : held+size])
	b.buffer = b.buffer[:held+n]
	b.mask.apply(b.buffer)
	b.read, b.safe, b.err = 0, len(b.buffer), err
	if errors.Is(err, io.EOF) {
		return
	}
	b.safe -= b.mask.undecided(b.buffer)
	if err != nil {
		b.err = cmp.Or(context.Cause(b.request), err)
		if masked := b.mask.text(b.err.Error()); masked != b.err.Error() {
			b.err = errors.New(masked)
		}
	}
}

func (b *maskedBody) Close() error {
	defer b.done()
	return b.source.Close()
}
