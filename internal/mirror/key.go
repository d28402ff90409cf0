package mirror

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// checkPath accepts text that names a place under a prefix, also to a reader
// that cleans paths. Its errors do not quote the text, which may come from a Secret.
func checkPath(path string, limit int) error {
	if len(path) > limit {
		return fmt.Errorf("it is %d bytes long; the limit is %d", len(path), limit)
	}
	if !utf8.ValidString(path) || strings.ContainsFunc(path, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return errors.New("it holds a character that cannot be printed")
	}
	for segment := range strings.SplitSeq(path, "/") {
		switch segment {
		case "":
			return errors.New("it has an empty segment, from a slash at one end or two in a row")
		case ".", "..":
			return errors.New(`it has the segment "." or ".."`)
		case Reserved:
			return fmt.Errorf("it has the segment %q, which is for Winnow's own keys", Reserved)
		}
	}
	return nil
}
