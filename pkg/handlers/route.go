package handlers

import (
	"context"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	admissionv1 "k8s.io/api/admission/v1"
)

const tracerName = "github.com/winnow-dev/winnow/pkg/handlers"

// outcome is how a call ended, as a metric's label.
type outcome string

const (
	allowed   outcome = "allowed"
	denied    outcome = "denied"
	failed    outcome = "error"
	malformed outcome = "malformed"
)

// route serves one path, with a deadline, a logger, a span and a measurement for each call.
type route struct {
	path    string
	handler Handler
	latency metric.Float64Histogram
	log     logr.Logger
}

func (rt *route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	started := time.Now()
	ctx := otel.GetTextMapPropagator().Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	ctx, span := otel.Tracer(tracerName).Start(ctx, "admission "+rt.path, trace.WithSpanKind(trace.SpanKindServer))
	defer span.End()

	operation, result := rt.serve(ctx, w, r, started)

	labels := []attribute.KeyValue{attribute.String("path", rt.path), attribute.String("operation", operation), attribute.String("result", string(result))}
	rt.latency.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(labels...))
	span.SetAttributes(labels...)
	if result == failed || result == malformed {
		span.SetStatus(codes.Error, string(result))
	}
}

func (rt *route) serve(ctx context.Context, w http.ResponseWriter, r *http.Request, started time.Time) (operation string, _ outcome) {
	var request *admissionv1.AdmissionRequest
	allowance, problem := budget(r)
	if problem == nil {
		request, problem = readRequest(w, r, started.Add(allowance))
	}
	if problem != nil {
		rt.log.V(1).Info("Refused a malformed call", "path", rt.path, "peer", r.RemoteAddr, "reason", problem.reason)
		// Otherwise net/http would read the rest of the body before it answers.
		w.Header().Set("Connection", "close")
		http.Error(w, problem.reason, problem.status)
		return operationLabel(""), malformed
	}

	operation = operationLabel(request.Operation)
	log := rt.log.WithValues("path", rt.path, "operation", operation, "kind", request.Kind.Kind,
		"namespace", request.Namespace, "name", request.Name, "user", request.UserInfo.Username, "review", request.UID)
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("kind", request.Kind.Kind))
	ctx, cancel := context.WithDeadline(logr.NewContext(ctx, log), started.Add(allowance))
	defer cancel()

	response, err := rt.handler.decide(ctx, request)
	if err != nil {
		log.Error(err, "Cannot decide")
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return operation, failed
	}
	if err := writeResponse(w, response); err != nil {
		log.Error(err, "Cannot answer")
		return operation, failed
	}
	if response.Allowed {
		log.V(2).Info("Allowed")
		return operation, allowed
	}
	if response.Result != nil {
		log = log.WithValues("reason", response.Result.Message)
	}
	log.V(1).Info("Denied")
	return operation, denied
}

// operationLabel keeps a caller from making up series.
func operationLabel(operation admissionv1.Operation) string {
	switch operation {
	case admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect:
		return string(operation)
	}
	return "UNKNOWN"
}
