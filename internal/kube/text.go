package kube

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clip makes text fit for an event, a status or a terminal: one line of valid
// UTF-8, free of control characters, and no longer than limit bytes.
func Clip(text string, limit int) string {
	const ellipsis = "..."
	text = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
	if len(text) <= limit {
		return text
	}
	cut := max(limit-len(ellipsis), 0)
	for cut > 0 && !utf8.RuneStart(text[cut]) {
		cut--
	}
	return text[:cut] + ellipsis
}

// EditDistance counts the single-byte edits, and swaps of neighbours, that turn a into b.
func EditDistance(a, b string) int {
	var earlier, previous, row []int
	for i := range len(a) + 1 {
		earlier, previous, row = previous, row, make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = previous[j-1]
			default:
				row[j] = 1 + min(previous[j-1], previous[j], row[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], 1+earlier[j-2])
				}
			}
		}
	}
	return row[len(b)]
}
