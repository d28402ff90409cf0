package offline

import (
	"bytes"
	"io"
	"testing"
)

func TestSpoolKeepsRecordsAndHidesThemOnDisk(t *testing.T) {
	s := &spool{}
	t.Cleanup(func() { _ = s.close() })
	record := func(i int) []byte { return bytes.Repeat([]byte{'p', 'w', byte(i)}, 1+i*i*100) }
	var spans []span
	for i := range 50 {
		at, err := s.write(record(i))
		if err != nil {
			t.Fatal(err)
		}
		spans = append(spans, at)
	}
	for i, at := range spans {
		if got, err := s.read(at); err != nil || !bytes.Equal(got, record(i)) {
			t.Errorf("record %d came back with %d bytes, %v", i, len(got), err)
		}
	}
	onDisk, err := io.ReadAll(io.NewSectionReader(s.file, 0, s.size))
	if err != nil || len(onDisk) == 0 || len(s.memory) > inMemory || bytes.Contains(onDisk, record(49)[:30]) {
		t.Errorf("%d bytes are in memory and %d on disk, or are readable there: %v", len(s.memory), len(onDisk), err)
	}
}
