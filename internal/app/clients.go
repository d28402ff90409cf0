package app

import (
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/winnow-dev/winnow/internal/version"
)

func restConfig(name string, o *Options) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config.UserAgent = "winnow-" + name + "/" + version.String()
	config.QPS, config.Burst = o.qps, o.burst
	if o.qps == 0 {
		config.QPS = -1
	}
	// Winnow reads every kind, deprecated ones too, and is not the one to fix that.
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}
