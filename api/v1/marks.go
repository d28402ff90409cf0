package v1

// Keys of the labels and annotations that Winnow reads on any object.
const (
	// MarkTTL is a lifetime, counted from creation or from MarkRenewedAt.
	MarkTTL = "winnow.dev/ttl"
	// MarkExpiresAt is a fixed deadline.
	MarkExpiresAt = "winnow.dev/expires-at"
	// MarkRenewedAt is an annotation that restarts the MarkTTL clock.
	MarkRenewedAt = "winnow.dev/renewed-at"
	// MarkKeep stops Winnow from removing the object. Any value but "false" keeps.
	MarkKeep = "winnow.dev/keep"
	// MarkProtect is a label that stops everyone from deleting the object.
	MarkProtect = "winnow.dev/protect"
	// MarkPropagationPolicy is an annotation that says what becomes of an
	// expired object's dependents.
	MarkPropagationPolicy = "winnow.dev/propagation-policy"
	// MarkPendingPrefix, followed by a policy's UID, is the annotation that
	// gives notice of a removal.
	MarkPendingPrefix = "pending.winnow.dev/"
)

// Values of MarkProtect.
const (
	ProtectAlways = "always"
	ProtectInUse  = "in-use"
)

// AnnotationRun starts a pass of the policy that carries it whenever its value changes.
const AnnotationRun = "winnow.dev/run"
