package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is numeric, since the kubelet cannot check runAsNonRoot against a name.
const user = "65532:65532"

// recipe is all that decides an image's digest.
type recipe struct {
	entrypoint []string
	labels     map[string]string
	// folders has each architecture's root.
	folders map[string]string
}

func (r recipe) index() (v1.ImageIndex, error) {
	index := mutate.Annotations(empty.Index, r.labels).(v1.ImageIndex)
	for _, architecture := range slices.Sorted(maps.Keys(r.folders)) {
		image, err := r.image(architecture)
		if err != nil {
			return nil, fmt.Errorf("packing %s: %w", r.folders[architecture], err)
		}
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func (r recipe) image(architecture string) (v1.Image, error) {
	archive, err := pack(os.DirFS(r.folders[architecture]))
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: r.entrypoint, User: user, Labels: r.labels},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// pack leaves out times, owners and the umask, which differ between two builds of the same source.
func pack(root fs.FS) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		header, content, err := describe(root, path, entry)
		if err != nil {
			return err
		}
		if err := writer.WriteHeader(header); err != nil {
			return err
		}
		_, err = writer.Write(content)
		return err
	})
	if err == nil {
		err = writer.Close()
	}
	return archive.Bytes(), err
}

func describe(root fs.FS, path string, entry fs.DirEntry) (header *tar.Header, content []byte, err error) {
	info, err := entry.Info()
	if err != nil {
		return nil, nil, err
	}
	header = &tar.Header{Name: path, Mode: 0o644}
	if info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	switch entry.Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = fs.ReadLink(root, path)
	default:
		content, err = fs.ReadFile(root, path)
		header.Size = int64(len(content))
	}
	return header, content, err
}
