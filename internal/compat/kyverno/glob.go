package kyverno

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// maxGlobSteps bounds a match in which both sides come from an object.
const maxGlobSteps = 1 << 24

// glob matches a whole string. * is any run of characters and ? is one; there
// are no escapes or classes, which is why path.Match will not do.
func glob(pattern, text string) bool {
	p, t, star, retry := 0, 0, -1, 0
	for t < len(text) {
		_, width := utf8.DecodeRuneInString(text[t:])
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			star, retry = p, t
		case p < len(pattern) && pattern[p] == '?':
			p, t = p+1, t+width
		case strings.HasPrefix(pattern[p:], text[t:t+width]):
			p, t = p+width, t+width
		case star < 0:
			return false
		default:
			_, width = utf8.DecodeRuneInString(text[retry:])
			retry += width
			p, t = star, retry
		}
	}
	return strings.TrimLeft(pattern[p:], "*") == ""
}

func isGlob(text string) bool { return strings.ContainsAny(text, "*?") }

// tooCostly reports whether glob could take more than maxGlobSteps.
func tooCostly(pattern, text string) bool {
	return len(pattern)*len(text) > maxGlobSteps && strings.Contains(pattern, "*")
}

// anyGlob reports whether there are no patterns or one of them matches.
func anyGlob(patterns []string, text string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return glob(pattern, text) })
}

// globPairs reports whether every pair of a key glob and a value glob is met by some entry.
func globPairs(patterns, entries map[string]string) bool {
next:
	for keyPattern, valuePattern := range patterns {
		for key, value := range entries {
			if glob(keyPattern, key) && glob(valuePattern, value) {
				continue next
			}
		}
		return false
	}
	return true
}
