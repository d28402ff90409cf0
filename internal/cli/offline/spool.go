package offline

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
)

// inMemory is how much is kept before a file is needed.
const inMemory = 1 << 20

// spool keeps records for the life of the process: the first in memory, the rest
// in a temporary file. Input may hold Secrets that were never on disk, so the
// file is encrypted with a key that is never stored.
type spool struct {
	memory []byte
	file   *os.File
	cipher cipher.AEAD
	size   int64
}

// span locates a record. Offsets from inMemory on are in the file.
type span struct {
	offset int64
	length int
}

func (s *spool) write(record []byte) (span, error) {
	if len(s.memory)+len(record) <= inMemory {
		s.memory = append(s.memory, record...)
		return span{int64(len(s.memory) - len(record)), len(record)}, nil
	}
	if s.file == nil {
		if err := s.open(); err != nil {
			return span{}, fmt.Errorf("more than %d MiB of objects need a temporary file; set TMPDIR to a writable folder: %w", inMemory>>20, err)
		}
	}
	sealed := s.cipher.Seal(nil, nil, record, nil)
	at := span{inMemory + s.size, len(sealed)}
	s.size += int64(len(sealed))
	_, err := s.file.Write(sealed)
	return at, err
}

func (s *spool) open() error {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	if s.cipher, err = cipher.NewGCMWithRandomNonce(block); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp("", "kubectl-winnow-"); err != nil {
		return err
	}
	// Where an open file can be unlinked, not even a kill leaves it behind.
	_ = os.Remove(s.file.Name())
	return nil
}

func (s *spool) read(at span) ([]byte, error) {
	if at.offset < inMemory {
		return s.memory[at.offset:][:at.length], nil
	}
	sealed := make([]byte, at.length)
	if _, err := s.file.ReadAt(sealed, at.offset-inMemory); err != nil {
		return nil, err
	}
	return s.cipher.Open(nil, nil, sealed, nil)
}

func (s *spool) close() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	if removeErr := os.Remove(s.file.Name()); !errors.Is(removeErr, os.ErrNotExist) {
		err = errors.Join(err, removeErr)
	}
	return err
}
