// Package metrics holds Winnow's OpenTelemetry instruments, and exports them to
// Prometheus or over OTLP. No label holds an object's name or namespace.
package metrics

import (
	"context"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// Provider owns a process's metrics.
type Provider struct {
	sdk     *sdkmetric.MeterProvider
	handler http.Handler
}

// NewPrometheus returns a provider whose metrics are scraped from Handler.
func NewPrometheus() (*Provider, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, fmt.Errorf("building the Prometheus exporter: %w", err)
	}
	return &Provider{
		sdk:     sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter)),
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}, nil
}

// Meter returns the meter that instruments are built on.
func (p *Provider) Meter() metric.Meter { return p.sdk.Meter("github.com/winnow-dev/winnow") }

// Handler serves the metrics to Prometheus.
func (p *Provider) Handler() http.Handler { return p.handler }

// Shutdown sends what has not been sent, and stops.
func (p *Provider) Shutdown(ctx context.Context) error { return p.sdk.Shutdown(ctx) }
