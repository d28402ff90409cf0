package app

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"
)

const (
	configFlag  = "config"
	versionFlag = "version"
	envPrefix   = "WINNOW_"

	maxConfigSize = 1 << 20
)

// rank orders the places that a value can come from. The higher wins.
type rank int

const (
	unset rank = iota
	fromOTelEnv
	fromFile
	fromEnv
	// fromArgs is the first argument's rank. Each later one ranks higher.
	fromArgs
)

// settings are flags, and where each got its value.
type settings struct {
	flags *pflag.FlagSet
	ranks map[string]rank
}

// parse sets each flag from the arguments, else the environment, else the config file.
func parse(flags *pflag.FlagSet, args []string, lookupEnv func(string) (string, bool)) error {
	s := settings{flags, map[string]rank{}}
	next := fromArgs
	if err := flags.ParseAll(args, func(f *pflag.Flag, value string) error {
		next++
		return s.set(f.Name, value, next)
	}); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; write a boolean flag as --name=false", flags.Arg(0))
	}
	if err := s.applyEnv(lookupEnv); err != nil {
		return err
	}
	if path := s.text(configFlag); path != "" {
		if err := s.applyFile(path); err != nil {
			return fmt.Errorf("--config %s: %w", path, err)
		}
	}
	return errors.Join(s.applyOlderSpellings(), s.applyOTelEnv(lookupEnv))
}

func (s settings) text(name string) string { return s.flags.Lookup(name).Value.String() }

// set does nothing if the flag already has a value of the same rank or higher.
func (s settings) set(name, value string, r rank) error {
	if r <= s.ranks[name] {
		return nil
	}
	s.ranks[name] = r
	err := s.flags.Set(name, value)
	if err == nil {
		return nil
	}
	switch kind := s.flags.Lookup(name).Value.Type(); {
	case kind == "bool":
		return Check(false, name, value, "true or false")
	case kind == "duration":
		return Check(false, name, value, "a duration such as 90s or 1h30m")
	case kind == "uint16":
		return Check(false, name, value, "a port number")
	case strings.HasPrefix(kind, "int"):
		return Check(false, name, value, "a whole number")
	case strings.HasPrefix(kind, "float"):
		return Check(false, name, value, "a number")
	}
	return err
}

func (s settings) applyEnv(lookupEnv func(string) (string, bool)) error {
	var errs []error
	s.flags.VisitAll(func(f *pflag.Flag) {
		name := envPrefix + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		// WINNOW_VERSION is far more likely to be an installer's variable than a request.
		if value, ok := lookupEnv(name); ok && f.Name != versionFlag {
			if err := s.set(f.Name, value, fromEnv); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(errs...)
}

func (s settings) applyFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if err != nil {
		return err
	}
	return s.applyYAML(data)
}

func (s settings) applyYAML(data []byte) error {
	if len(data) > maxConfigSize {
		return errors.New("the file is over 1 MiB")
	}
	var values map[string]json.RawMessage
	if err := yaml.UnmarshalStrict(data, &values); err != nil {
		return fmt.Errorf("the file must map flag names to values: %w", err)
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(values)) {
		errs = append(errs, s.applyValue(name, values[name]))
	}
	return errors.Join(errs...)
}

func (s settings) applyValue(name string, value json.RawMessage) error {
	f := s.flags.Lookup(name)
	if f == nil || name == configFlag || name == versionFlag {
		return fmt.Errorf("there is no setting %q", name)
	}
	list, isList := f.Value.(pflag.SliceValue)
	var (
		items []string
		text  string
	)
	switch {
	// Read as "none", a forgotten value could empty --protected-namespaces.
	case string(value) == "null":
		return fmt.Errorf("%s has no value", name)
	case isList && json.Unmarshal(value, &items) == nil:
		if s.ranks[name] > fromFile {
			return nil
		}
		s.ranks[name], f.Changed = fromFile, true
		return list.Replace(items)
	case bytes.HasPrefix(value, []byte("[")) || bytes.HasPrefix(value, []byte("{")):
		return Check(false, name, string(value), map[bool]string{true: "a list of strings", false: "a single value"}[isList])
	case json.Unmarshal(value, &text) != nil:
		text = string(value)
	}
	return s.set(name, text, fromFile)
}
