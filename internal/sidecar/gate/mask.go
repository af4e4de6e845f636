package gate

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
)

// mask is the forms in which a token was sent. Servers echo them: in headers, errors and LFS batch answers. Each is
// overwritten in place, so lengths and the syntax around it stay right.
type mask [][]byte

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
func (m mask) cover(response *http.Response, done func()) error {
	encoding := response.Header.Get("Content-Encoding")
	hasBody := response.Body != http.NoBody
	if response.StatusCode == http.StatusSwitchingProtocols || hasBody && encoding != "" && encoding != "identity" {
		_ = response.Body.Close()
		return errors.New("the server answered in an encoding that was not asked for")
	}
	// A cookie is a credential that would stay with the agent after the turn.
	response.Header.Del("Set-Cookie")
	for _, values := range response.Header {
		for i, value := range values {
			values[i] = m.text(value)
		}
	}
	clear(response.Trailer)
	response.Status = m.text(response.Status)
	response.Body = &maskedBody{mask: m, source: response.Body, response: response, done: done}
	return nil
}

// maskedBody holds back only bytes that could start a secret, so an event stream is not delayed.
type maskedBody struct {
	mask     mask
	source   io.ReadCloser
	response *http.Response
	done     func()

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
	if length := b.response.ContentLength; length > 0 && length < int64(size) {
		size = int(length)
	}
	held := copy(b.buffer, b.buffer[b.safe:])
	b.buffer = slices.Grow(b.buffer[:held], size)
	n, err := b.source.Read(b.buffer[held : held+size])
	b.buffer = b.buffer[:held+n]
	b.mask.apply(b.buffer)
	b.read, b.safe, b.err = 0, len(b.buffer), err
	if errors.Is(err, io.EOF) {
		clear(b.response.Trailer) // They arrive with the last byte, and no client of ours needs them.
		return
	}
	b.safe -= b.mask.undecided(b.buffer)
	if err != nil {
		if masked := b.mask.text(err.Error()); masked != err.Error() {
			b.err = errors.New(masked)
		}
	}
}

func (b *maskedBody) Close() error {
	defer b.done()
	return b.source.Close()
}
