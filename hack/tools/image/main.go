// Command image pushes a multi-platform image made of nothing but one folder for each architecture. It needs no daemon and
// no base image, and knows nothing of what the folders hold.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const usage = "usage: image -entrypoint COMMAND [-label KEY=VALUE]... HOST/NAME:TAG ARCH=FOLDER [ARCH=FOLDER]"

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

// run pushes the image, and prints its tag and digest.
func run(ctx context.Context, args []string, out io.Writer) error {
	tag, wanted, err := parse(args)
	if err != nil {
		return err
	}
	index, err := wanted.index()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w\nCheck the registry's name, and that docker login or podman login has stored credentials for it", tag, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s@%s\n", tag, digest)
	return err
}

func parse(args []string) (name.Tag, recipe, error) {
	wanted := recipe{labels: map[string]string{}, folders: map[string]string{}}
	flags := flag.NewFlagSet("image", flag.ContinueOnError)
	entrypoint := flags.String("entrypoint", "", "the command and its arguments, separated by spaces")
	flags.Func("label", "a label, as KEY=VALUE", func(pair string) error { return set(wanted.labels, pair) })
	if err := flags.Parse(args); err != nil {
		return name.Tag{}, recipe{}, err
	}
	if wanted.entrypoint = strings.Fields(*entrypoint); len(wanted.entrypoint) == 0 || flags.NArg() < 2 {
		return name.Tag{}, recipe{}, errors.New(usage)
	}
	for _, pair := range flags.Args()[1:] {
		if err := set(wanted.folders, pair); err != nil {
			return name.Tag{}, recipe{}, err
		}
	}
	// Otherwise a name with no host would go to a public registry.
	tag, err := name.NewTag(flags.Arg(0), name.StrictValidation)
	if err != nil {
		return name.Tag{}, recipe{}, fmt.Errorf("%s is not of the form HOST/NAME:TAG: %w", flags.Arg(0), err)
	}
	return tag, wanted, nil
}

func set(values map[string]string, pair string) error {
	key, value, found := strings.Cut(pair, "=")
	if !found || key == "" {
		return fmt.Errorf("%q is not of the form KEY=VALUE", pair)
	}
	values[key] = value
	return nil
}
