// Package sweep finds what is due and hands it to the gate.
//
// A Judge applies one rule to a cluster. A Runner keeps doing so: in passes,
// which list the target page by page, and for a continuous rule also from a
// shared watch, which leaves one timer per object that has a deadline. Timers
// are only hints. When one fires the object is read and judged afresh, so a stale
// or missed event can delay a removal but never cause one. The Engine holds what
// runners share, and runs one per kind for the expiry marks.
package sweep
