// Package evidence holds the evidence on whether each operator still needs the guard. It does no I/O.
//
// The one model is Status, in status.go. Its JSON is both the answer to /status and the content of the record, so
// its keys cannot change. The other files each do one thing with it:
//
//   - tracker.go builds it from findings. workload.go weighs each write, and watched.go keeps the time in which
//     writes would have been seen.
//   - current.go adds the policy, the open problems and the shown counts, for /status.
//   - snapshot.go saves it in the record, and takes over what an earlier process saved.
//   - merge.go adds up the Status of several processes, past or present.
//   - verdict.go judges it.
//
// Most of the care is against one mistake, which is a false "safe to remove". A write that matches the live count
// may do so by chance, through writeBack, or because another replica or a crashed process let the operator win.
// So evidence counts only if nothing went unseen since the scale that it is compared with.
package evidence
