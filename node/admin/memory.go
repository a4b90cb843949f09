package admin

import (
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// noticeableBytes is the least waste that MEMORY DOCTOR mentions.
const noticeableBytes = 64 << 20

func init() {
	register(map[string]handler{
		"memory|stats":        (*Admin).memoryStats,
		"memory|doctor":       (*Admin).memoryDoctor,
		"memory|malloc-stats": (*Admin).memoryMallocStats,
		"memory|purge": func(_ *Admin, out *resp.Writer, _ [][]byte) error {
			debug.FreeOSMemory()
			out.OK()
			return nil
		},
	})
}

func ratio(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }

// memoryStats counts the keys of all the node's copies, since it holds them all.
func (a *Admin) memoryStats(out *resp.Writer, _ [][]byte) error {
	m, data, scripts := a.figures.Memory(), a.cluster.DataBytes(), a.cluster.Catalog().Stats()
	var keys int64
	for _, route := range a.cluster.Layout().Routes {
		if route.Local != nil {
			keys += int64(route.Local.Keys())
		}
	}
	mark, count := out.Mark(), 0
	name := func(text string) *resp.Writer {
		count++
		out.BulkString(text)
		return out
	}
	name("peak.allocated").Int64(m.Peak)
	name("total.allocated").Int64(m.Used)
	name("clients.normal").Int64(a.clients().OutputBytes)
	name("lua.caches").Int64(int64(scripts.ScriptBytes))
	name("functions.caches").Int64(int64(scripts.LibraryBytes))
	name("overhead.total").Int64(max(m.Used-data, 0))
	name("keys.count").Int64(keys)
	name("keys.bytes-per-key").Int64(min(keys, 1) * data / max(keys, 1))
	name("dataset.bytes").Int64(data)
	name("dataset.percentage").Double(100 * ratio(data, m.Used))
	name("peak.percentage").Double(100 * ratio(m.Used, m.Peak))
	name("allocator.allocated").Int64(m.Used)
	name("allocator.resident").Int64(m.Resident)
	name("fragmentation").Double(ratio(m.Resident, m.Used))
	name("fragmentation.bytes").Int64(m.Resident - m.Used)
	out.Insert(mark, (*resp.Writer).Map, count)
	return nil
}

func (a *Admin) memoryDoctor(out *resp.Writer, _ [][]byte) error {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	m, data, limit := a.figures.Memory(), a.cluster.DataBytes(), a.cluster.Settings().MaxMemory
	var findings []string
	if data > limit-limit/10 {
		findings = append(findings, "The data is near maxmemory, or past it. Raise that, or add nodes.")
	}
	if spare := m.Resident - m.Used; spare > max(m.Used/2, noticeableBytes) {
		findings = append(findings, size(spare)+" is held but not in use. MEMORY PURGE gives back what it can.")
	}
	if unread := a.clients().OutputBytes; unread > noticeableBytes {
		findings = append(findings, "Clients have left "+size(unread)+" of replies unread. See omem in CLIENT LIST.")
	}
	if findings == nil {
		findings = []string{"Nothing looks wrong."}
	}
	out.Verbatim(fmt.Sprintf("Data takes %s of the %s allowed. The heap holds %s, and held %s at its peak.\n%s\n",
		size(data), size(limit), size(m.Used), size(m.Peak), strings.Join(findings, "\n")))
	return nil
}

// memoryMallocStats reports what Go's allocator and collector know.
func (a *Admin) memoryMallocStats(out *resp.Writer, _ [][]byte) error {
	var samples []metrics.Sample
	for _, m := range metrics.All() {
		if m.Kind == metrics.KindUint64 && (strings.HasPrefix(m.Name, "/memory/") || strings.HasPrefix(m.Name, "/gc/")) {
			samples = append(samples, metrics.Sample{Name: m.Name})
		}
	}
	metrics.Read(samples)
	var report strings.Builder
	for _, s := range samples {
		fmt.Fprintf(&report, "%s %d\n", s.Name, s.Value.Uint64())
	}
	out.Verbatim(report.String())
	return nil
}
