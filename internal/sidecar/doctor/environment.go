package doctor

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// maxEnvironment is well above what Linux lets a process have.
const maxEnvironment = 16 << 20

// Environment holds variables by name.
type Environment map[string]string

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,127}$`)

// ReadEnvironment reads the output of env or env -0, or a process's environ file.
func ReadEnvironment(input io.Reader) (Environment, error) {
	content, err := io.ReadAll(io.LimitReader(input, maxEnvironment+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxEnvironment {
		return nil, fmt.Errorf("the input has more than %d bytes: pipe in the output of env", maxEnvironment)
	}
	text, separator := string(content), "\x00"
	if !strings.Contains(text, separator) {
		// kubectl exec -t ends lines as a terminal does.
		text, separator = strings.ReplaceAll(text, "\r\n", "\n"), "\n"
	}
	env := EnvironmentOf(strings.Split(strings.TrimRight(text, separator), separator))
	if len(env) == 0 {
		return nil, errors.New("the input has no variables: pipe in the output of env, and give kubectl exec the flag -i")
	}
	return env, nil
}

// EnvironmentOf takes NAME=VALUE entries. Any other entry is a further line of the value before it.
func EnvironmentOf(entries []string) Environment {
	lines, last := map[string][]string{}, ""
	for _, entry := range entries {
		if name, value, ok := strings.Cut(entry, "="); ok && variableName.MatchString(name) {
			lines[name], last = []string{value}, name
		} else if last != "" {
			lines[last] = append(lines[last], entry)
		}
	}
	env := Environment{}
	for name, value := range lines {
		env[name] = strings.Join(value, "\n")
	}
	return env
}
