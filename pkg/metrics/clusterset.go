package metrics

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// ClusterSetState is where the sharing of Services between clusters stands now.
type ClusterSetState struct {
	// Connected is true if the hub can be both read and written.
	Connected bool
	// FailingExports and FailingImports count Services whose last sync failed.
	FailingExports, FailingImports int64
	Members                        []MemberState
}

// MemberState is one member as this cluster sees it.
type MemberState struct {
	Name string
	Up   bool
	// Exports and Rejected count its records that could and could not be read.
	Exports, Rejected int64
}

// ObserveClusterSet calls state at each collection, until it is unregistered.
func ObserveClusterSet(meter metric.Meter, state func() ClusterSetState) (metric.Registration, error) {
	var errs []error
	gauge := func(name, help string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge("winnow.multicluster."+name, metric.WithDescription(help))
		errs = append(errs, err)
		return g
	}
	var (
		connected = gauge("hub.up", "1 if the hub can be read and takes this cluster's heartbeat, else 0.")
		failing   = gauge("failing.services", "Services whose last export or import failed.")
		up        = gauge("member.up", "1 if the member's heartbeat is being heard, else 0.")
		exports   = gauge("member.exports", "Services that the member exports.")
		rejected  = gauge("member.rejected", "Records of the member that cannot be read.")
	)
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	number := map[bool]int64{true: 1}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s := state()
		o.ObserveInt64(connected, number[s.Connected])
		o.ObserveInt64(failing, s.FailingExports, metric.WithAttributes(attribute.String("direction", "export")))
		o.ObserveInt64(failing, s.FailingImports, metric.WithAttributes(attribute.String("direction", "import")))
		for _, m := range s.Members {
			labels := metric.WithAttributes(attribute.String("member", m.Name))
			o.ObserveInt64(up, number[m.Up], labels)
			o.ObserveInt64(exports, m.Exports, labels)
			o.ObserveInt64(rejected, m.Rejected, labels)
		}
		return nil
	}, connected, failing, up, exports, rejected)
}
