package finding

// Shown says that a caller is shown its own count of a workload.
type Shown struct {
	Caller string
	Object Object
	Count  int64
}

// ViewChanged says that a caller has started, or stopped, being shown its own count.
type ViewChanged struct {
	Shown
	Started bool
	Reason  ViewReason
}

// ViewReason says why the view started or stopped. It is fit for a metric label.
type ViewReason string

// The reasons for a start.
const (
	RepeatedWrite ViewReason = "repeated-write"
	ScaleWrite    ViewReason = "scale-write"
	ViewAsked     ViewReason = "view-asked"
)

// The reasons for a stop.
const (
	NotEnforced  ViewReason = "mode"
	ViewLive     ViewReason = "view-live"
	NotNamed     ViewReason = "view-resources"
	WritesBack   ViewReason = "write-back"
	NoAutoscaler ViewReason = "no-autoscaler"
	ZeroRule     ViewReason = "zero"
	ImageChanged ViewReason = "image-changed"
	CountOmitted ViewReason = "count-omitted"
)

var viewReasons = map[ViewReason]string{
	RepeatedWrite: "it keeps sending a write that differs only in spec.replicas",
	ScaleWrite:    "its write to the scale subresource was corrected",
	ViewAsked:     "its route has view: asked",
	NotEnforced:   "the mode is not enforce",
	ViewLive:      "its route has view: live",
	NotNamed:      "viewResources does not name the resource",
	WritesBack:    "a writeBack rule applies",
	NoAutoscaler:  "no autoscaler targets the workload",
	ZeroRule:      "the workload is at 0, or the operator asked for 0",
	ImageChanged:  "the operator's image has changed",
	CountOmitted:  "it no longer states spec.replicas",
}

// Describe returns the reason as a clause about the caller.
func (r ViewReason) Describe() string { return viewReasons[r] }
