package report

import (
	"fmt"
	"runtime"
	"testing"
)

// BenchmarkDecided reports corrections of more workloads than are remembered, so that every
// table is full and each call drops an entry. It also gives the heap that those tables hold.
func BenchmarkDecided(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	before, r := heap(), newTestReporter()
	for i := 0; b.Loop(); i++ {
		d := putOverFive("web", 2)
		d.Caller, d.Object.Name = fmt.Sprint("ops/operator-", i%(2*maxOperators)), fmt.Sprint("web-", i)
		r.Report(d)
	}
	b.ReportMetric(heap()-before, "MiB-held")
	runtime.KeepAlive(r)
}
