package agentfile

import (
	"time"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/duration"
)

// expires reads how long an approval or a question waits, or a command may take. It returns zero for no limit.
func (d *decoder) expires(e entry) time.Duration {
	d.notBlank(e, "write a time such as 48h")
	if e.kind == kindNumber {
		d.addf(e.line, "%s is %.60s, which has no unit: write a time such as 90s, 30m, 48h or 2d", e.key, e.text)
		return 0
	}
	if !d.is(e, kindText) {
		return 0
	}
	length, ok := duration.Parse(e.text)
	if !ok {
		d.addf(e.line, "%s must be a time above zero such as 90s, 30m, 48h, 2d or 1d12h, not %.60q", e.key, e.text)
	}
	return length
}
