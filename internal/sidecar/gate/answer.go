package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
)

// cover masks a whole answer, and arranges for done to be called when its body is closed. Servers echo tokens in headers,
// errors and LFS batch answers.
func (v veil) cover(request context.Context, original *http.Response, done func()) (*http.Response, error) {
	if err := checkAnswer(original); err != nil {
		_ = original.Body.Close()
		return nil, err
	}
	// No client of ours needs trailers. net/http puts them into the original, so a copy never gets them.
	response := new(*original)
	response.Trailer = nil
	// A cookie is a credential that would stay with the agent after the turn.
	response.Header.Del("Set-Cookie")
	for _, values := range response.Header {
		for i, value := range values {
			values[i] = v.text(value)
		}
	}
	response.Status = v.text(response.Status)
	response.Body = &maskedBody{veil: v, source: response.Body, request: request, done: done}
	return response, nil
}

func checkAnswer(response *http.Response) error {
	encoded := slices.ContainsFunc(response.Header.Values("Content-Encoding"), func(name string) bool { return name != "" && name != "identity" })
	if response.StatusCode == http.StatusSwitchingProtocols || encoded && response.Body != http.NoBody {
		return errors.New("the server answered in an encoding that was not asked for")
	}
	fields := 0
	for _, values := range response.Header {
		fields += len(values)
	}
	if fields > maxAnswerFields {
		return fmt.Errorf("the server's answer has more than %d header fields", maxAnswerFields)
	}
	return nil
}

// maskedBody never holds back a finished line, so an event stream is not delayed.
type maskedBody struct {
	veil   veil
	source io.ReadCloser
	// request ends before its connection is cut, and knows why.
	request context.Context
	done    func()

	// ready may be handed out, and held, which follows it, not yet.
	ready, held []byte
	err         error
}

func (b *maskedBody) Read(into []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(into) > 0 {
		if len(into) <= 2*len(b.held) {
			b.ready = b.fill(make([]byte, 2*len(b.held)))
		} else if safe := b.fill(into); len(safe) > 0 {
			return len(safe), b.err
		}
	}
	n := copy(into, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	return n, b.err
}

// fill reads into the buffer, behind what was held back, and returns the part that may be handed out.
func (b *maskedBody) fill(buffer []byte) []byte {
	held := copy(buffer, b.held)
	n, err := b.source.Read(buffer[held:])
	buffer, b.err = buffer[:held+n], err
	b.veil.apply(buffer)
	if errors.Is(err, io.EOF) {
		return buffer
	}
	if err != nil {
		b.err = cmp.Or(context.Cause(b.request), err)
		if masked := b.veil.text(b.err.Error()); masked != b.err.Error() {
			b.err = errors.New(masked)
		}
	}
	safe := len(buffer) - b.veil.undecided(buffer)
	b.held = append(b.held[:0], buffer[safe:]...)
	return buffer[:safe]
}

func (b *maskedBody) Close() error {
	defer b.done()
	return b.source.Close()
}
