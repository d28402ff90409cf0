package handlers

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/util/cert"
	kjson "sigs.k8s.io/json"
)

type (
	request  = admissionv1.AdmissionRequest
	response = admissionv1.AdmissionResponse
)

func reviewOf(name string) string {
	return fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"uid-%[1]s","name":%[1]q,"operation":"CREATE"}}`, name)
}

// byName does what the request's name says.
func byName(_ context.Context, r *request) (*response, error) {
	switch r.Name {
	case "panic":
		panic("private text")
	case "error":
		return nil, errors.New("cannot reach the cluster")
	case "nothing":
		return nil, nil
	}
	return &response{Allowed: r.Name == "allow"}, nil
}

type testServer struct {
	*testing.T
	address string
	tls     *tls.Config
	client  *http.Client
	cancel  context.CancelFunc
	// wait returns what Serve did.
	wait func() error
}

func serve(t *testing.T, options Options, handler Handler) *testServer {
	t.Helper()
	s := &testServer{T: t, tls: &tls.Config{RootCAs: x509.NewCertPool()}}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	s.must(err)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	s.must(err)
	s.tls.RootCAs.AppendCertsFromPEM(certPEM)
	s.client = &http.Client{Transport: &http.Transport{TLSClientConfig: s.tls}}

	options.TLS, options.Handlers = &tls.Config{Certificates: []tls.Certificate{pair}}, map[string]Handler{"/check": handler}
	server, err := NewServer(options)
	s.must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	s.address, s.cancel, s.wait = listener.Addr().String(), cancel, sync.OnceValue(func() error { return <-served })
	t.Cleanup(func() { cancel(); s.must(s.wait()) })
	return s
}

func (s *testServer) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *testServer) read(answer *http.Response, err error) (int, string) {
	s.Helper()
	s.must(err)
	body, err := io.ReadAll(answer.Body)
	s.must(errors.Join(err, answer.Body.Close()))
	return answer.StatusCode, string(body)
}

func (s *testServer) post(path, contentType, body string) (int, string) {
	s.Helper()
	return s.read(s.client.Post("https://"+s.address+path, contentType, strings.NewReader(body)))
}

// open sends a request's headers, and leaves its body to the caller.
func (s *testServer) open(path, header string) net.Conn {
	s.Helper()
	conn, err := tls.Dial("tcp", s.address, s.tls)
	s.must(err)
	s.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n%s\r\n\r\n", path, header)
	s.must(err)
	return conn
}

func (s *testServer) expectAllowed(body string) {
	s.Helper()
	if status, text := s.post("/check", jsonType, body); status != http.StatusOK || !strings.Contains(text, `"allowed":true`) {
		s.Errorf("a good request got %d: %s", status, text)
	}
}

func TestAnswerEchoesTheUID(t *testing.T) {
	s := serve(t, Options{}, byName)
	for _, name := range []string{"allow", "deny"} {
		_, text := s.post("/check?timeout=10s", "Application/JSON; charset=utf-8", reviewOf(name))
		var review admissionv1.AdmissionReview
		s.must(json.Unmarshal([]byte(text), &review))
		if r := review.Response; review.TypeMeta != reviewType() || review.Request != nil || string(r.UID) != "uid-"+name || r.Allowed != (name == "allow") {
			t.Errorf("%s: got %s", name, text)
		}
	}
}

func TestBadCallIsToldWhyAndHarmsNoOther(t *testing.T) {
	s := serve(t, Options{}, byName)
	good := reviewOf("allow")
	for _, tc := range []struct {
		path, contentType, body string
		status                  int
		says                    string
	}{
		{"/other", jsonType, good, 404, "not found"},
		{"/check", "text/plain", good, 415, "must be application/json"},
		{"/check", "", good, 415, "must be application/json"},
		{"/check?timeout=soon", jsonType, good, 400, "timeout parameter"},
		{"/check?timeout=-1s", jsonType, good, 400, "timeout parameter"},
		{"/check", jsonType, "", 400, "empty"},
		{"/check", jsonType, good[:30], 400, "not an AdmissionReview"},
		{"/check", jsonType, strings.Repeat("[", 20000), 400, "not an AdmissionReview"},
		{"/check", jsonType, "null", 400, "admission.k8s.io/v1"},
		{"/check", jsonType, strings.Replace(good, "/v1", "/v1beta1", 1), 400, "admission.k8s.io/v1"},
		{"/check", jsonType, strings.Replace(good, "request", "Request", 1), 400, "no request.uid"},
		{"/check", jsonType, reviewOf("error"), 500, "cannot reach the cluster"},
		{"/check", jsonType, reviewOf("panic"), 500, "internal error"},
		{"/check", jsonType, reviewOf("nothing"), 500, "internal error"},
	} {
		if status, text := s.post(tc.path, tc.contentType, tc.body); status != tc.status || !strings.Contains(text, tc.says) || strings.Contains(text, "private") {
			t.Errorf("%s %.60s: got %d %q, want %d %q", tc.path, tc.body, status, text, tc.status, tc.says)
		}
		s.expectAllowed(good)
	}
	if status, _ := s.read(s.client.Get("https://" + s.address + "/check")); status != http.StatusMethodNotAllowed {
		t.Errorf("GET got %d", status)
	}
}

func TestSizeLimit(t *testing.T) {
	s := serve(t, Options{}, byName)
	full := reviewOf("allow")
	full += strings.Repeat(" ", 7<<20-len(full))
	s.expectAllowed(full)

	// A declared length is refused before any of the body is sent.
	declared := s.open("/check?timeout=30s", fmt.Sprint("Content-Length: ", len(full)+1))
	chunked := s.open("/check?timeout=30s", "Transfer-Encoding: chunked")
	go func() { _, _ = fmt.Fprintf(chunked, "%x\r\n%s \r\n0\r\n\r\n", len(full)+1, full) }()
	for _, conn := range []net.Conn{declared, chunked} {
		if status, text := s.read(http.ReadResponse(bufio.NewReader(conn), nil)); status != http.StatusRequestEntityTooLarge || !strings.Contains(text, "7 MiB") {
			t.Errorf("got %d %q", status, text)
		}
	}
}

func TestSlowBodyIsCutOff(t *testing.T) {
	s := serve(t, Options{}, byName)
	stalled := s.open("/check?timeout=1s", "Content-Length: 100")
	s.expectAllowed(reviewOf("allow"))
	if status, text := s.read(http.ReadResponse(bufio.NewReader(stalled), nil)); status != http.StatusRequestTimeout {
		t.Errorf("got %d %q", status, text)
	}
}

func TestHandlerEndsBeforeTheCallerGivesUp(t *testing.T) {
	deadlines := make(chan time.Time, 1)
	s := serve(t, Options{}, func(ctx context.Context, _ *request) (*response, error) {
		deadline, _ := ctx.Deadline()
		deadlines <- deadline
		return &response{}, nil
	})
	for query, want := range map[string]time.Duration{"": 9 * time.Second, "?timeout=20s": 19 * time.Second, "?timeout=1h": 29 * time.Second} {
		before := time.Now()
		s.post("/check"+query, jsonType, reviewOf("x"))
		if started := (<-deadlines).Add(-want); started.Before(before) || started.After(time.Now()) {
			t.Errorf("%q: the handler had until %v after the call, want %v", query, started.Add(want).Sub(before), want)
		}
	}
}

func TestShutdownAnswersCallsInFlight(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	s := serve(t, Options{}, func(ctx context.Context, _ *request) (*response, error) {
		close(entered)
		<-release
		return &response{Allowed: true}, ctx.Err()
	})
	body := reviewOf("x")
	conn := s.open("/check?timeout=30s", fmt.Sprint("Content-Length: ", len(body)))
	_, err := io.WriteString(conn, body)
	s.must(err)
	<-entered
	s.cancel()
	for err == nil {
		var late net.Conn
		if late, err = net.Dial("tcp", s.address); err == nil {
			s.must(late.Close())
			time.Sleep(time.Millisecond)
		}
	}
	close(release)
	if status, text := s.read(http.ReadResponse(bufio.NewReader(conn), nil)); status != http.StatusOK {
		t.Errorf("got %d %q", status, text)
	}
}

func TestCallsAreMeasuredAndTraced(t *testing.T) {
	spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	defer otel.SetTracerProvider(noop.NewTracerProvider())
	s := serve(t, Options{Meter: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)).Meter("test")}, func(ctx context.Context, r *request) (*response, error) {
		if !trace.SpanFromContext(ctx).IsRecording() {
			t.Error("the handler has no span")
		}
		return byName(ctx, r)
	})
	for _, body := range []string{reviewOf("allow"), reviewOf("allow"), reviewOf("panic"), "{", strings.Replace(reviewOf("deny"), "CREATE", "made-up", 1)} {
		s.post("/check", jsonType, body)
	}
	s.cancel()
	s.must(s.wait())

	var collected metricdata.ResourceMetrics
	s.must(reader.Collect(t.Context(), &collected))
	got := map[string]uint64{}
	for _, point := range collected.ScopeMetrics[0].Metrics[0].Data.(metricdata.Histogram[float64]).DataPoints {
		operation, _ := point.Attributes.Value("operation")
		result, _ := point.Attributes.Value("result")
		got[operation.AsString()+" "+result.AsString()] = point.Count
	}
	if want := "map[CREATE allowed:2 CREATE error:1 UNKNOWN denied:1 UNKNOWN malformed:1]"; fmt.Sprint(got) != want {
		t.Errorf("measured %v, want %s", got, want)
	}
	if ended := spans.Ended(); len(ended) != 5 || ended[0].Name() != "admission /check" {
		t.Errorf("%d spans ended", len(ended))
	}
}

func FuzzDecodeRequest(f *testing.F) {
	for _, seed := range []string{
		reviewOf("allow"), "", "null", `{"request":{"object":[]}}`,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","UID":"v","name":"` + "\xff" + `","object":{"a":1,"a":2},"oldObject":null}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		decoded, problem := decodeRequest(body)
		if (decoded == nil) == (problem == nil) || decoded != nil && decoded.UID == "" || problem != nil && len(problem.reason) > 1000 {
			t.Errorf("got %+v and %+v", decoded, problem)
		}
		// The two decoders differ only in how they merge a repeated field of the review itself.
		var want admissionv1.AdmissionReview
		if repeated, err := kjson.UnmarshalStrict(body, &want, kjson.DisallowDuplicateFields); err != nil || len(repeated) > 0 {
			return
		}
		if want.TypeMeta == reviewType() && want.Request != nil && want.Request.UID != "" && !reflect.DeepEqual(decoded, want.Request) {
			t.Errorf("got %+v and %+v; Kubernetes reads %+v", decoded, problem, want.Request)
		}
	})
}
