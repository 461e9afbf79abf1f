package main

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A report ends with a checksum, which tells one that nobody has touched from
// a file that someone would miss.
const sealStart = "\n<!-- deepgraph report "

func sealed(body string) string {
	return fmt.Sprintf("%s%s%.8x -->\n", body, sealStart, sha256.Sum256([]byte(body)))
}

// checkTarget returns why a report must not or cannot be written to path.
func checkTarget(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return checkFolder(filepath.Dir(path))
	}
	if err == nil && info.Mode().IsRegular() {
		var data []byte
		data, err = readAtMost(path, 64<<20)
		if body, _, _ := strings.Cut(string(data), sealStart); sealed(body) == string(data) {
			return checkFolder(filepath.Dir(path))
		}
	}
	if err != nil {
		return fmt.Errorf("%w; put that right", err)
	}
	return fmt.Errorf("%s is not a report as this program left it, so it will not be replaced; move it away", shortPath(path))
}

func checkFolder(dir string) error {
	f, err := os.CreateTemp(dir, ".report-*")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w; make it a folder that you can write in", dir, cmp.Or(errors.Unwrap(err), err))
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

// writeReport puts the whole report at path, or leaves what was there.
func writeReport(path, markdown string) error {
	if err := checkTarget(path); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(path), ".report-"+rand.Text())
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp) }()
	_, err = f.WriteString(sealed(markdown))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(temp, path)
}
