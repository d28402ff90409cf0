package app

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"
)

const (
	configFlag = "config"
	envPrefix  = "WINNOW_"
)

// parse sets each flag from the arguments, else the environment, else the config file.
func parse(flags *pflag.FlagSet, args []string, lookupEnv func(string) (string, bool)) error {
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; write a boolean flag as --name=false", flags.Arg(0))
	}
	var err error
	flags.VisitAll(func(f *pflag.Flag) {
		name := envPrefix + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value, ok := lookupEnv(name); ok && !f.Changed && err == nil {
			if err = flags.Set(f.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	if path := flags.Lookup(configFlag).Value.String(); err == nil && path != "" {
		if err = applyFile(flags, path); err != nil {
			err = fmt.Errorf("--config %s: %w", path, err)
		}
	}
	return err
}

func applyFile(flags *pflag.FlagSet, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var values map[string]json.RawMessage
	if err := yaml.UnmarshalStrict(data, &values); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		f := flags.Lookup(name)
		if f == nil {
			return fmt.Errorf("there is no flag %q", name)
		}
		if !f.Changed {
			if err := flags.Set(name, flagText(values[name])); err != nil {
				return err
			}
		}
	}
	return nil
}

// flagText writes a value as it would be given on the command line.
func flagText(value json.RawMessage) string {
	var list []string
	if json.Unmarshal(value, &list) == nil {
		return strings.Join(list, ",")
	}
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}
