package metrics

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc/credentials"
)

// Collector receives OTLP over gRPC. What is not set here is read from the OTEL_EXPORTER_OTLP_* variables.
type Collector struct {
	// Endpoint is host:port, which means plain text unless there are CAs, or a URL.
	Endpoint string
	// RootCAs turns TLS on. It is called for each new connection, so the CAs may change.
	RootCAs func(context.Context) (*x509.CertPool, error)
}

func (c *Collector) url() string {
	switch {
	case strings.Contains(c.Endpoint, "://"):
		return c.Endpoint
	case c.RootCAs != nil:
		return "https://" + c.Endpoint
	}
	return "http://" + c.Endpoint
}

func (c *Collector) metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	var options []otlpmetricgrpc.Option
	if c.Endpoint != "" {
		options = append(options, otlpmetricgrpc.WithEndpointURL(c.url()))
	}
	if c.RootCAs != nil {
		options = append(options, otlpmetricgrpc.WithTLSCredentials(freshCAs{credentials.NewTLS(nil), c.RootCAs}))
	}
	return otlpmetricgrpc.New(ctx, options...)
}

func (c *Collector) traceExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	var options []otlptracegrpc.Option
	if c.Endpoint != "" {
		options = append(options, otlptracegrpc.WithEndpointURL(c.url()))
	}
	if c.RootCAs != nil {
		options = append(options, otlptracegrpc.WithTLSCredentials(freshCAs{credentials.NewTLS(nil), c.RootCAs}))
	}
	return otlptracegrpc.New(ctx, options...)
}

// freshCAs is TLS that asks for its roots at each handshake.
type freshCAs struct {
	credentials.TransportCredentials
	roots func(context.Context) (*x509.CertPool, error)
}

func (c freshCAs) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	roots, err := c.roots(ctx)
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}).ClientHandshake(ctx, authority, conn)
}

func (c freshCAs) Clone() credentials.TransportCredentials { return c }
